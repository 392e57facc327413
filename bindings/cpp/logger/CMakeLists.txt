# libfmq's own FairLogger library and package, for sites that have no FairLogger.

add_library(FairLogger SHARED Logger.cpp)
add_library(FairLogger::FairLogger ALIAS FairLogger)
set_target_properties(FairLogger PROPERTIES SOVERSION fmq${PROJECT_VERSION_MAJOR}
  FMQ_BUILTIN TRUE EXPORT_PROPERTIES FMQ_BUILTIN)
target_compile_features(FairLogger PUBLIC cxx_std_17)
target_include_directories(FairLogger PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(FairLogger PUBLIC fmt::fmt PRIVATE fmq::fmq)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/FairLogger")
set(version_file "${CMAKE_CURRENT_BINARY_DIR}/FairLoggerConfigVersion.cmake")
set(logger_version 2.3.0)
configure_package_config_file(FairLoggerConfig.cmake.in FairLoggerConfig.cmake
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(AnyNewer.cmake VERSION ${logger_version} COMPATIBILITY AnyNewerVersion)
file(READ "${CMAKE_CURRENT_BINARY_DIR}/AnyNewer.cmake" version_rules)
file(WRITE "${version_file}" "set(PACKAGE_VERSION_UNSUITABLE \${FMQ_SEEKS_SITE_FAIRLOGGER})\n${version_rules}")

install(TARGETS FairLogger EXPORT FairLogger)
install(DIRECTORY fairlogger TYPE INCLUDE)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/FairLoggerConfig.cmake" "${version_file}" DESTINATION "${package_dir}")
install(EXPORT FairLogger NAMESPACE FairLogger:: FILE FairLoggerTargets.cmake DESTINATION "${package_dir}")
fmq_offer_to_parent(FairLogger FairLoggerConfig.cmake.in "${version_file}" "${CMAKE_CURRENT_SOURCE_DIR}")
