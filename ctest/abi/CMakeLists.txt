# The C ABI only grows.

if(FMQ_SANITIZE)
  return() # The header is the same.
endif()

add_test(NAME abi.only_grows
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/compare.sh" "${PROJECT_SOURCE_DIR}/include/fmq.h" "${FMQ_LIBRARY}")
add_test(NAME abi.each_kind_of_break_is_noticed COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/test-compare.sh" "${FMQ_LIBRARY}")
set_tests_properties(abi.only_grows abi.each_kind_of_break_is_noticed PROPERTIES LABELS abi TIMEOUT 300)
