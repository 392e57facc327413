# In a project that embeds libfmq, find_package() must find that build and no installation. That needs CMake 3.24.

# fmq_offer_to_parent(<package> <template of its Config file> <its version file> <folder of its headers>)
function(fmq_offer_to_parent package template version_file CMAKE_INSTALL_INCLUDEDIR)
  set(folder "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}")
  if(PROJECT_IS_TOP_LEVEL OR NOT folder)
    return()
  endif()
  set(CMAKE_INSTALL_BINDIR bin)
  set(CMAKE_INSTALL_LIBDIR lib)
  set(data_dir "${CMAKE_CURRENT_SOURCE_DIR}")
  configure_package_config_file("${template}" "${folder}/${package}Config.cmake"
    INSTALL_PREFIX "${PROJECT_BINARY_DIR}" INSTALL_DESTINATION "${folder}"
    PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR data_dir)
  file(COPY "${version_file}" DESTINATION "${folder}")
  # The targets exist already, so the files that would import them have next to nothing to do.
  file(TOUCH "${folder}/${package}Targets.cmake")
  file(WRITE "${folder}/fmqFortran.cmake" "if(TARGET fmq::fortran)\n  set(fmq_Fortran_FOUND TRUE)\nendif()\n")
endfunction()
