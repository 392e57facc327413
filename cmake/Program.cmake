# Builds the fmq program with cargo. It holds its own copy of the library, and needs no other file.

set(FMQ_PROGRAM "${PROJECT_BINARY_DIR}/bin/fmq")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_custom_target(fmq-program ALL
  COMMAND "${FMQ_CARGO}" build --package fmq-program --locked --profile ${cargo_profile}
          --target-dir "${FMQ_CARGO_TARGET_DIR}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/fmq" "${FMQ_PROGRAM}"
  BYPRODUCTS "${FMQ_PROGRAM}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)
add_dependencies(fmq-program fmq-library)
add_dependencies(fmq-installed fmq-program)
install(PROGRAMS "${FMQ_PROGRAM}" TYPE BIN)
