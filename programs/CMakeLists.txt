# The fairmq-* programs. The library has their logic, and this folder their main functions.
#
# With the C++ interface, the devices run under its DeviceRunner, and so load plugins.

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
add_compile_options(-Wall -Wextra)

add_custom_target(programs)
foreach(name bsampler sink splitter merger multiplier proxy shmmonitor uuid-gen)
  set(program fairmq-${name})
  add_executable(${program} main.c)
  target_compile_definitions(${program} PRIVATE "PROGRAM=\"${name}\"")
  target_link_libraries(${program} PRIVATE fmq::fmq)
  install(TARGETS ${program})
  add_dependencies(programs ${program})
endforeach()
