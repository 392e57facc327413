# Runs the pytest cases on a package in <build>/python, whose module is linked to this build's libfmq.so.
#
# A test builds that package, so that only those who run these tests pay for it. Others can use it too: require the
# fixture "python", and give FMQ_PYTHON_ENVIRONMENT as ENVIRONMENT_MODIFICATION.

if(FMQ_SANITIZE)
  return() # An instrumented library loads only into instrumented programs.
endif()

set(staged "${PROJECT_BINARY_DIR}/python")
set(FMQ_PYTHON_ENVIRONMENT "PYTHONPATH=set:${staged};PATH=path_list_prepend:${PROJECT_SOURCE_DIR}/.tools/bin"
  CACHE INTERNAL "")

add_test(NAME python.build COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/stage.sh"
  "${FMQ_CARGO}" "${FMQ_CARGO_TARGET_DIR}" "${PROJECT_BINARY_DIR}/lib" "${staged}")
set_tests_properties(python.build PROPERTIES LABELS python FIXTURES_SETUP python RUN_SERIAL ON TIMEOUT 600)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "python.\\1" name "${file}")
  add_test(NAME ${name} COMMAND env python3 -m pytest --quiet "${file}")
  set_tests_properties(${name} PROPERTIES LABELS python FIXTURES_REQUIRED python TIMEOUT 300
    ENVIRONMENT_MODIFICATION "${FMQ_PYTHON_ENVIRONMENT}")
endforeach()
