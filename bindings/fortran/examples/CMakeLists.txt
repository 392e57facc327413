# A fixed-form readout and a device that takes its events. Run topology.toml in the build folder.

add_executable(example-fortran-readout readout.f)
add_executable(example-fortran-sink sink.f90)
foreach(program readout sink)
  target_link_libraries(example-fortran-${program} PRIVATE fmq::fortran)
  set_target_properties(example-fortran-${program} PROPERTIES OUTPUT_NAME ${program})
endforeach()
configure_file(topology.toml topology.toml COPYONLY)
