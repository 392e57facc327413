# The cases of the C++ interface: one program, from each .cpp file here. To run them: ctest -L cpp.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(test-cpp ${sources})
target_link_libraries(test-cpp PRIVATE FairMQ::FairMQ)
target_precompile_headers(test-cpp PRIVATE fixtures.h)
# Optimising the cases would only slow the build. CASE() leaves out the fields that have defaults.
target_compile_options(test-cpp PRIVATE -O0 -Wno-missing-field-initializers)
fmq_add_cases(cpp)

add_subdirectory(programs)
set_property(SOURCE runner.cpp PROPERTY COMPILE_DEFINITIONS
  "OLD_DEVICE=\"$<TARGET_FILE:old-device>\"" "PILOT_PLUGIN=\"$<TARGET_FILE:pilot>\"")
