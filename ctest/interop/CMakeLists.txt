# libfmq against plain ZeroMQ sockets. The test needs a python3 with pyzmq in the PATH, which `make test` puts in .tools/.

add_executable(interop-echo echo.c)
target_link_libraries(interop-echo PRIVATE fmq::fmq)

add_test(NAME interop.pyzmq
  COMMAND env python3 "${CMAKE_CURRENT_SOURCE_DIR}/test_pyzmq.py" $<TARGET_FILE:interop-echo>)
set_tests_properties(interop.pyzmq PROPERTIES LABELS "interop;zeromq" TIMEOUT 120
  ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${CMAKE_CURRENT_SOURCE_DIR}/../../.tools/bin")
