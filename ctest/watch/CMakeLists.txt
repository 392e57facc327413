# The devices' remote control, and the commands that watch and steer a run.

add_executable(watch-stage stage.c)
target_include_directories(watch-stage PRIVATE "${PROJECT_SOURCE_DIR}/examples-c")
target_compile_options(watch-stage PRIVATE -Wall -Wextra)
target_link_libraries(watch-stage PRIVATE fmq::fmq)

fmq_add_pytest(topology test_finish.py test_remote.py test_displays.py test_ctl.py)

if(TARGET FairMQ::FairMQ AND TARGET fmq::fortran)
  add_executable(watch-relay relay.f90)
  target_link_libraries(watch-relay PRIVATE fmq::fortran)
  add_library(FairMQPlugin_captain MODULE captain.cpp)
  target_link_libraries(FairMQPlugin_captain PRIVATE FairMQ::FairMQ)
  fmq_add_pytest(topology test_unchanged.py NEEDS_PACKAGE)
endif()
