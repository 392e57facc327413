# Installs the headers and the FairMQ package. It finds all else by relative paths, so the tree can move.

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/fairmq" "${CMAKE_CURRENT_BINARY_DIR}/include/fairmq" TYPE INCLUDE)

# The library's older name.
file(CREATE_LINK libfairmq.so "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libFairMQ.so" SYMBOLIC)
install(FILES "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libFairMQ.so" TYPE LIB)

set(data_dir "${CMAKE_INSTALL_DATADIR}/fairmq")
install(FILES cmake/FindZeroMQ.cmake DESTINATION "${data_dir}/cmake")

if(FairLogger_FOUND)
  set(site_logger_dir "${FairLogger_DIR}")
endif()
set(dependencies Threads FairLogger Boost)
if(NOT FairLogger_FOUND OR "fmt" IN_LIST FairLogger_PACKAGE_DEPENDENCIES)
  list(APPEND dependencies fmt)
endif()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/FairMQ")
configure_package_config_file(cmake/FairMQConfig.cmake.in FairMQConfig.cmake
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR data_dir)
write_basic_package_version_file(FairMQConfigVersion.cmake VERSION ${FMQ_FAIRMQ_VERSION} COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/FairMQConfig.cmake" "${CMAKE_CURRENT_BINARY_DIR}/FairMQConfigVersion.cmake"
  DESTINATION "${package_dir}")
install(EXPORT FairMQ NAMESPACE FairMQ:: FILE FairMQTargets.cmake DESTINATION "${package_dir}")
fmq_offer_to_parent(FairMQ cmake/FairMQConfig.cmake.in "${CMAKE_CURRENT_BINARY_DIR}/FairMQConfigVersion.cmake"
  "${PROJECT_SOURCE_DIR}/include")
