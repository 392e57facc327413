# Installs the library, its header and its package files. Each finds the others by relative paths, so the tree can move.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
if("$CACHE{CMAKE_INSTALL_DOCDIR}" STREQUAL "" OR NOT PROJECT_IS_TOP_LEVEL)
  set(CMAKE_INSTALL_DOCDIR "${CMAKE_INSTALL_DATAROOTDIR}/doc/libfmq")
endif()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/fmq")
configure_package_config_file(cmake/fmqConfig.cmake.in package/fmqConfig.cmake
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/fmqConfigVersion.cmake COMPATIBILITY SameMajorVersion)
fmq_offer_to_parent(fmq cmake/fmqConfig.cmake.in "${PROJECT_BINARY_DIR}/package/fmqConfigVersion.cmake"
  "${PROJECT_SOURCE_DIR}/include")

file(RELATIVE_PATH pkgconfig_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/fmq.pc.in package/fmq.pc @ONLY)

# As for CMake's own libraries: Debian wants none to be executable, and RPM reads only those that are.
if(CMAKE_INSTALL_SO_NO_EXE)
  install(FILES "${FMQ_LIBRARY}" TYPE LIB)
else()
  install(PROGRAMS "${FMQ_LIBRARY}" TYPE LIB)
endif()
install(FILES "${PROJECT_BINARY_DIR}/lib/libfmq.so" TYPE LIB)
install(FILES include/fmq.h TYPE INCLUDE)
install(FILES "${PROJECT_BINARY_DIR}/package/fmqConfig.cmake" "${PROJECT_BINARY_DIR}/package/fmqConfigVersion.cmake"
  DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/package/fmq.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

set(notices "${PROJECT_BINARY_DIR}/third-party")
add_custom_command(OUTPUT "${notices}/crates.txt"
  COMMAND "${CMAKE_COMMAND}" "-DCARGO=${FMQ_CARGO}" "-DDESTINATION=${notices}" -DPACKAGE=fmq-program
          -P cmake/CollectNotices.cmake
  DEPENDS Cargo.lock cmake/CollectNotices.cmake
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM)
add_custom_target(fmq-notices DEPENDS "${notices}/crates.txt")
add_dependencies(fmq-library fmq-notices)

# All that is installed, without the tests.
add_custom_target(fmq-installed)
add_dependencies(fmq-installed fmq-library)
install(FILES LICENSE-APACHE LICENSE-MIT NOTICE TYPE DOC)
install(DIRECTORY "${notices}" TYPE DOC)
