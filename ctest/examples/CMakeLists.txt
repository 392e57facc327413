# Runs the examples by their own start scripts. The readout chain is also the demo, and so has more cases.

add_executable(test-examples examples.c)
add_executable(test-demo demo.c)
foreach(area examples demo)
  target_sources(test-${area} PRIVATE script.c)
  target_compile_definitions(test-${area} PRIVATE
    "EXAMPLES_SOURCE=\"${PROJECT_SOURCE_DIR}/examples-c\"" "EXAMPLES_BUILT=\"${PROJECT_BINARY_DIR}/examples-c\"")
  target_compile_options(test-${area} PRIVATE -Wall -Wextra)
  fmq_add_cases(${area})
endforeach()
