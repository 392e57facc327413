# fmq_add_pytest(<label> <file>... [NEEDS_PACKAGE] [AS_ONE]): tests of the fmq program, with the fixtures of fmq_testing.py.
#
# Each function test_<case> of a file test_<area>.py becomes the test <label>.<area>.<case>, and runs in isolated.sh.
# With AS_ONE, each file is one test, <label>.<area>, so that its cases can share a server.
# With NEEDS_PACKAGE, it can import the Python package fmq. The sanitizer build has no fmq program, and skips all.
# mypy checks all files at once, so no two of the project may have the same name.
function(fmq_add_pytest label)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NEEDS_PACKAGE;AS_ONE" "" "")
  if(FMQ_SANITIZE)
    return()
  endif()
  set(harness_dir "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH file)
    string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" area "${file}")
    set(script "${CMAKE_CURRENT_BINARY_DIR}/discover-${label}-${area}.cmake")
    configure_file("${harness_dir}/discover-pytest.cmake.in" "${script}" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}")
  endforeach()
endfunction()
