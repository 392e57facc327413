cmake_minimum_required(VERSION 3.22)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(fmq VERSION ${version} LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug uses cargo's dev profile, and any other its release profile" FORCE)
endif()
option(FMQ_BUILD_TESTS "Build the conformance suite and the examples" ON)
option(FMQ_SANITIZE "Instrument the Rust and the C code with AddressSanitizer" OFF)

include(cmake/Library.cmake)
include(cmake/Install.cmake)
add_subdirectory(bindings/cpp)

if(FMQ_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples-c)
  add_subdirectory(ctest)
  add_subdirectory(ctest/examples)
  add_subdirectory(ctest/packaging)
endif()
