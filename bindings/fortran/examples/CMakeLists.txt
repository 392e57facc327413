# A fixed-form readout and a device that takes its events. Run start.sh in the build folder.

add_executable(example-fortran-readout readout.f)
add_executable(example-fortran-sink sink.f90)
foreach(program readout sink)
  target_link_libraries(example-fortran-${program} PRIVATE fmq::fortran)
  set_target_properties(example-fortran-${program} PROPERTIES OUTPUT_NAME ${program})
endforeach()
configure_file(start.sh start.sh COPYONLY)

foreach(transport shmem zeromq)
  add_test(NAME fortran.example.${transport} COMMAND bash -o pipefail -c "./start.sh ${transport} | diff \"$0\" -"
    "${CMAKE_CURRENT_SOURCE_DIR}/expected.txt")
  set_tests_properties(fortran.example.${transport} PROPERTIES LABELS "fortran;examples;${transport}" TIMEOUT 60)
endforeach()
