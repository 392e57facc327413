# A chain of four devices, each in another language. Run topology.toml in the build folder.

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>")

add_executable(digitizer digitizer.f90)
target_link_libraries(digitizer PRIVATE fmq::fortran)
add_executable(pedestal pedestal.c)
target_link_libraries(pedestal PRIVATE fmq::fmq)
add_executable(peaks peaks.cpp)
target_link_libraries(peaks PRIVATE FairMQ::FairMQ)
configure_file(spectrum.py spectrum.py COPYONLY)
configure_file(topology.toml topology.toml COPYONLY)
