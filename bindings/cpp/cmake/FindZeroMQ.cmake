# Finds the system's ZeroMQ as the target `libzmq`, for projects that get this module through FairMQ's package.
# libfmq does not use it: it has its own libzmq inside.

find_path(ZeroMQ_INCLUDE_DIR zmq.h HINTS ${ZEROMQ_ROOT} ENV ZEROMQ_ROOT PATH_SUFFIXES include)
find_library(ZeroMQ_LIBRARY_SHARED zmq HINTS ${ZEROMQ_ROOT} ENV ZEROMQ_ROOT PATH_SUFFIXES lib lib64)

if(ZeroMQ_INCLUDE_DIR)
  file(STRINGS "${ZeroMQ_INCLUDE_DIR}/zmq.h" ZeroMQ_VERSION REGEX "^#define ZMQ_VERSION_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" ZeroMQ_VERSION "${ZeroMQ_VERSION}")
  string(REPLACE ";" "." ZeroMQ_VERSION "${ZeroMQ_VERSION}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(ZeroMQ VERSION_VAR ZeroMQ_VERSION
  REQUIRED_VARS ZeroMQ_LIBRARY_SHARED ZeroMQ_INCLUDE_DIR)

if(ZeroMQ_FOUND AND NOT TARGET libzmq)
  add_library(libzmq UNKNOWN IMPORTED)
  set_target_properties(libzmq PROPERTIES IMPORTED_LOCATION "${ZeroMQ_LIBRARY_SHARED}"
    INTERFACE_INCLUDE_DIRECTORIES "${ZeroMQ_INCLUDE_DIR}")
endif()
