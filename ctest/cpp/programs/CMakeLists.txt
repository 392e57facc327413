# What the cases of runner.cpp start and load. Neither has the precompiled header, which would hide a missing include.

add_executable(old-device old_device.cpp)
target_link_libraries(old-device PRIVATE FairMQ::FairMQ)
target_compile_options(old-device PRIVATE -O0)

add_library(pilot MODULE pilot_plugin.cpp)
target_include_directories(pilot PRIVATE $<TARGET_PROPERTY:FairMQ::FairMQ,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(pilot PRIVATE $<TARGET_PROPERTY:FairMQ::FairMQ,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_features(pilot PRIVATE cxx_std_17)
target_compile_options(pilot PRIVATE -O0 -fvisibility=hidden)

add_dependencies(test-cpp old-device pilot)
set_target_properties(test-cpp PROPERTIES ENABLE_EXPORTS ON) # For the plugin that is part of it.
