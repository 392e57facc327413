# Compiles the C blocks of docs/c-guide.md, and runs them.

set(guide "${CMAKE_CURRENT_SOURCE_DIR}/../../docs/c-guide.md")
add_custom_command(OUTPUT guide-code.h
  COMMAND sed -n -f "${CMAKE_CURRENT_SOURCE_DIR}/extract.sed" "${guide}" > guide-code.h
  DEPENDS "${guide}"
  VERBATIM)
add_executable(test-guide guide.c guide-code.h)
target_include_directories(test-guide PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
fmq_add_cases(guide)
