# Faults and their right outcome, through C and through C++: ctest -L faults.
#
# A case is written once, against fmq.h. test-faults runs those of this folder as they are. test-cpp-faults runs them
# again, and those of ../cases that have the label, with each call turned into its FairMQ counterpart: through_cpp.cpp.

set(cases configuration.c consumers.c control.c device.c limits.c mismatches.c pauses.c)
add_executable(test-faults ${cases} device_in_c.c)
target_include_directories(test-faults PRIVATE ../cases)
fmq_add_cases(faults)

if(TARGET FairMQ::FairMQ)
  set(shared closing crossing deaths endpoints host kill_chain messages multipart patterns regions segments sessions)
  list(TRANSFORM shared REPLACE ".+" "../cases/\\0.c")
  add_executable(test-cpp-faults ${cases} ${shared} device_in_cpp.cpp through_cpp.cpp)
  target_include_directories(test-cpp-faults PRIVATE ../cases)
  target_link_libraries(test-cpp-faults PRIVATE FairMQ::FairMQ)
  target_compile_options(test-cpp-faults PRIVATE -O0)

  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS through_cpp.cpp)
  file(READ through_cpp.cpp source)
  string(REGEX MATCHALL "__wrap_[a-z_]+" wrapped "${source}")
  list(TRANSFORM wrapped REPLACE "__wrap_" "LINKER:--wrap=")
  target_link_options(test-cpp-faults PRIVATE ${wrapped})
  fmq_add_cases(cpp-faults)
endif()
