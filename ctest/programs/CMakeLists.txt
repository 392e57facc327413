# Runs the fairmq-* programs as scripts do.

add_executable(test-programs ends.c forwarders.c hosts.c program.c tools.c)
target_include_directories(test-programs PRIVATE ../cases)
target_compile_definitions(test-programs PRIVATE "PROGRAMS=\"${PROJECT_BINARY_DIR}/bin\"")
target_compile_options(test-programs PRIVATE -Wall -Wextra)
add_dependencies(test-programs programs)
fmq_add_cases(programs)

if(TARGET FairMQ)
  add_library(FairMQPlugin_site MODULE plugin.cpp)
  target_link_libraries(FairMQPlugin_site PRIVATE FairMQ)
  target_compile_definitions(test-programs PRIVATE "PLUGIN_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\"")
  add_dependencies(test-programs FairMQPlugin_site)
endif()

add_test(NAME programs.the_monitor_lists_sessions
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/list-sessions.sh" "${PROJECT_BINARY_DIR}/bin")
set_tests_properties(programs.the_monitor_lists_sessions PROPERTIES
  LABELS "programs;shmem" TIMEOUT 30 SKIP_RETURN_CODE 77)
