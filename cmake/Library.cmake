# Builds libfmq.so with cargo, and offers it as fmq::fmq.

find_program(FMQ_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT FMQ_CARGO)
  message(FATAL_ERROR "cargo was not found. Install Rust (https://rustup.rs), or give its path as -DFMQ_CARGO=...")
endif()
set(FMQ_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "cargo's target folder; builds may share one")

if(CMAKE_BUILD_TYPE STREQUAL "Debug")
  set(cargo_profile dev)
  set(cargo_output "${FMQ_CARGO_TARGET_DIR}/debug")
else()
  set(cargo_profile release)
  set(cargo_output "${FMQ_CARGO_TARGET_DIR}/release")
endif()

set(FMQ_SONAME libfmq.so.1)
set(FMQ_LIBRARY "${PROJECT_BINARY_DIR}/lib/${FMQ_SONAME}")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
file(CREATE_LINK ${FMQ_SONAME} "${PROJECT_BINARY_DIR}/lib/libfmq.so" SYMBOLIC)

set(rustc_flags -Clink-arg=-Wl,-soname,${FMQ_SONAME})
if(FMQ_SANITIZE)
  # Only libfmq's own crate is instrumented, so cargo reuses the rest. The C compiler's runtime serves both languages.
  set(cargo_environment RUSTC_BOOTSTRAP=fmq)
  list(APPEND rustc_flags -Zsanitizer=address -Zexternal-clangrt)
  # Under the second sanitizer, gfortran takes the address of an empty array for a load through a null pointer.
  add_compile_options("-fsanitize=address$<$<COMPILE_LANGUAGE:C,CXX>:,undefined>"
    -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

if(FMQ_CRASH_POINTS)
  list(APPEND rustc_flags --cfg=crash_points)
endif()

# Always runs, since only cargo knows what is out of date.
add_custom_target(fmq-library ALL
  COMMAND "${CMAKE_COMMAND}" -E env ${cargo_environment}
          "${FMQ_CARGO}" rustc --lib --crate-type cdylib --locked --profile ${cargo_profile}
          --target-dir "${FMQ_CARGO_TARGET_DIR}" -- ${rustc_flags}
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/libfmq.so" "${FMQ_LIBRARY}"
  BYPRODUCTS "${FMQ_LIBRARY}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

add_library(fmq::fmq SHARED IMPORTED GLOBAL)
set_target_properties(fmq::fmq PROPERTIES
  IMPORTED_LOCATION "${FMQ_LIBRARY}"
  IMPORTED_SONAME ${FMQ_SONAME}
  INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include")
add_dependencies(fmq::fmq fmq-library)
