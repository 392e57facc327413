# The cases of the Fortran module. To run them: ctest -L fortran.
#
# Each `subroutine <name>() bind(c)` in cases/ becomes a case of the harness, on each transport.

file(GLOB sources CONFIGURE_DEPENDS cases/*90)
set(guide "${CMAKE_CURRENT_SOURCE_DIR}/../../docs/fortran.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources} "${guide}" guide.awk)

set(cases "")
foreach(source IN LISTS sources)
  file(STRINGS "${source}" lines REGEX "^  subroutine .*\\(\\) bind\\(c\\)$")
  list(TRANSFORM lines REPLACE " *subroutine (.*)\\(\\) .*" "FORTRAN_CASE(\\1)\n")
  string(APPEND cases ${lines})
endforeach()
file(CONFIGURE OUTPUT cases.h CONTENT "${cases}")

foreach(part procedures program)
  execute_process(COMMAND awk -v part=${part} -f "${CMAKE_CURRENT_SOURCE_DIR}/guide.awk" "${guide}"
    OUTPUT_VARIABLE code COMMAND_ERROR_IS_FATAL ANY)
  file(CONFIGURE OUTPUT guide-${part}.f90 CONTENT "${code}" @ONLY)
endforeach()

add_executable(test-fortran register.c testing.f90 guide-procedures.f90 ${sources})
target_include_directories(test-fortran PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(test-fortran PRIVATE fmq::fortran)
# Optimising the cases would only slow the build. They convert between kinds, and compare reals exactly.
target_compile_options(test-fortran PRIVATE
  "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-O0;-g;-fcheck=bounds,pointer;-frecursive;-Wno-compare-reals;-Wno-conversion>")
set_target_properties(test-fortran PROPERTIES LINKER_LANGUAGE C)
fmq_add_cases(fortran)

add_executable(fortran-guide guide-program.f90)
target_link_libraries(fortran-guide PRIVATE fmq::fortran)
add_test(NAME fortran.first_program_of_the_guide COMMAND fortran-guide)
set_tests_properties(fortran.first_program_of_the_guide PROPERTIES LABELS fortran TIMEOUT 60
  PASS_REGULAR_EXPRESSION "^3 values, sum 7.5\n$")

add_executable(fortran-recording read_recording.f90)
target_link_libraries(fortran-recording PRIVATE fmq::fortran)
add_test(NAME fortran.reads_a_recording COMMAND fortran-recording "${CMAKE_CURRENT_SOURCE_DIR}/../streams/recording-v1")
set_tests_properties(fortran.reads_a_recording PROPERTIES LABELS "fortran;streams" TIMEOUT 60
  PASS_REGULAR_EXPRESSION "^10 3 204 ?\n11 4 3204 ?\nend\n$")

add_test(NAME fortran.every_function_is_reachable COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/reachable.sh"
  "${CMAKE_Fortran_COMPILER}" $<TARGET_FILE:fmq::fmq> $<TARGET_PROPERTY:fmq::fortran,INTERFACE_INCLUDE_DIRECTORIES>)
set_tests_properties(fortran.every_function_is_reachable PROPERTIES LABELS fortran TIMEOUT 60)
