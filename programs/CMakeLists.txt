# The fairmq-* programs. The library has their logic, and this folder their main functions.
#
# With the C++ interface, the devices run under its DeviceRunner, and the FairMQ package offers each as FairMQ::<name>.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options(-Wall -Wextra)

add_library(fmq-plain-main OBJECT main.c)
target_link_libraries(fmq-plain-main PUBLIC fmq::fmq)
set(device_main fmq-plain-main)
if(TARGET FairMQ)
  add_library(fmq-runner-main OBJECT device.cpp)
  target_include_directories(fmq-runner-main PRIVATE ../bindings/cpp)
  target_link_libraries(fmq-runner-main PUBLIC FairMQ)
  set(device_main fmq-runner-main)
  set(export EXPORT FairMQ)
endif()

add_custom_target(fairmq-programs)
if(FMQ_BUILD_TESTS) # A project that embeds libfmq may want so plain a name for itself.
  add_custom_target(programs)
  add_dependencies(programs fairmq-programs)
endif()
add_dependencies(fmq-installed fairmq-programs)
function(add_programs main)
  foreach(name IN LISTS ARGN)
    set(program fairmq-${name})
    add_executable(${program} name.c)
    add_executable(FairMQ::${program} ALIAS ${program})
    target_compile_definitions(${program} PRIVATE "PROGRAM=\"${name}\"")
    target_link_libraries(${program} PRIVATE ${main})
    install(TARGETS ${program} ${export})
    add_dependencies(fairmq-programs ${program})
  endforeach()
endfunction()

add_programs(${device_main} bsampler sink splitter merger multiplier proxy)
add_programs(fmq-plain-main shmmonitor uuid-gen)
