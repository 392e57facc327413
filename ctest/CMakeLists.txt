# The conformance suite. To check an installed library, configure this folder on its own:
#
#   cmake -S ctest -B check -DCMAKE_PREFIX_PATH=<prefix> && cmake --build check && ctest --test-dir check

cmake_minimum_required(VERSION 3.22)
if(NOT TARGET fmq::fmq)
  project(fmq-conformance C CXX)
  include(CheckLanguage)
  check_language(Fortran)
  if(CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
  endif()
  find_package(fmq REQUIRED OPTIONAL_COMPONENTS Fortran)
  find_package(FairMQ QUIET PATHS "${fmq_DIR}/../FairMQ" NO_DEFAULT_PATH)
  enable_testing()
endif()
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
add_compile_options(-Wall -Wextra)

add_library(harness STATIC harness/channels.c harness/fixtures.c harness/hosts.c harness/processes.c
  harness/runner.c harness/sessions.c)
target_include_directories(harness PUBLIC harness)
target_compile_definitions(harness PUBLIC _GNU_SOURCE
  "TEST_SOURCE_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}\"" "TEST_BINARY_DIR=\"${CMAKE_CURRENT_BINARY_DIR}\"")
target_link_libraries(harness PUBLIC fmq::fmq Threads::Threads)

# Has ctest ask the program test-<area> for its cases.
function(fmq_add_cases area)
  string(REGEX MATCH "^(cpp|fortran)" language ${area})
  if(NOT language)
    set(language c)
  endif()
  target_link_libraries(test-${area} PRIVATE harness)
  set(harness_dir "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/harness")
  configure_file("${harness_dir}/discover.cmake.in" discover-${area}.cmake @ONLY)
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/discover-${area}.cmake")
endfunction()

file(GLOB case_files CONFIGURE_DEPENDS cases/*.c)
foreach(file IN LISTS case_files)
  cmake_path(GET file STEM area)
  add_executable(test-${area} "${file}")
  fmq_add_cases(${area})
endforeach()

if(TARGET FairMQ::FairMQ)
  add_subdirectory(cpp)
endif()
if(TARGET fmq::fortran)
  add_subdirectory(fortran)
endif()
add_subdirectory(chaos)
add_subdirectory(faults)
add_subdirectory(guide)
add_subdirectory(header)
add_subdirectory(interop)
add_subdirectory(network)
add_subdirectory(streams/cases)
