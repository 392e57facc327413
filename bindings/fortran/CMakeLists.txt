# The Fortran module. Its source is always installed, and it is built if there is a Fortran compiler.

# Made from the header at each change, so that Fortran can call every function of the library.
set(interfaces "${CMAKE_CURRENT_BINARY_DIR}/fmq_c.f90")
set(header "${PROJECT_SOURCE_DIR}/include/fmq.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}" interfaces.awk)
execute_process(COMMAND awk -f "${CMAKE_CURRENT_SOURCE_DIR}/interfaces.awk" "${header}"
  OUTPUT_VARIABLE generated COMMAND_ERROR_IS_FATAL ANY)
file(CONFIGURE OUTPUT "${interfaces}" CONTENT "${generated}" @ONLY)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/fmq")
set(sources_dir "${CMAKE_INSTALL_DATADIR}/fmq/fortran")
install(DIRECTORY src/ DESTINATION "${sources_dir}")
install(FILES "${interfaces}" DESTINATION "${sources_dir}")
install(FILES Module.cmake "${CMAKE_CURRENT_BINARY_DIR}/fmqFortran.cmake" DESTINATION "${package_dir}")

if(CMAKE_Fortran_COMPILER_LOADED)
  set(compiler "${CMAKE_Fortran_COMPILER_ID} ${CMAKE_Fortran_COMPILER_VERSION}")
  include(Module.cmake)
  fmq_compile_fortran(fmq-fortran "${CMAKE_CURRENT_SOURCE_DIR}/src" "${CMAKE_CURRENT_BINARY_DIR}")
  add_library(fmq::fortran ALIAS fmq-fortran)
  file(GLOB_RECURSE included CONFIGURE_DEPENDS src/*)
  set_source_files_properties(src/fmq.F90 PROPERTIES OBJECT_DEPENDS "${included};${interfaces}")
  add_dependencies(fmq-installed fmq-fortran)
  install(TARGETS fmq-fortran)
  install(DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/fmq-modules/" DESTINATION "${CMAKE_INSTALL_LIBDIR}/fmq/fortran")
  message(STATUS "Fortran module: built with ${compiler}")
elseif(FMQ_FORTRAN)
  message(STATUS "Fortran module: only its source, for want of a Fortran compiler")
else()
  message(STATUS "Fortran module: only its source, since FMQ_FORTRAN is ${FMQ_FORTRAN}")
endif()

file(RELATIVE_PATH package_to_sources
  "${CMAKE_INSTALL_FULL_LIBDIR}/cmake/fmq" "${CMAKE_INSTALL_FULL_DATADIR}/fmq/fortran")
configure_file(fmqFortran.cmake.in fmqFortran.cmake @ONLY)
