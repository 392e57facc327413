# Each language as sender against each as receiver, and the chain of all four. To run them: ctest -L languages.
#
# Each peer sends, or checks, the same five messages. Their parts have these sizes, and byte i of the n-th part of all
# is (i + n) mod 251, where both count from 0:
#
#   [0]  [1]  [63]  [1048579]  [8, 0, 4096]

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-O0>")

add_executable(peer-c peer.c)
target_link_libraries(peer-c PRIVATE fmq::fmq)
add_executable(peer-cpp peer.cpp)
target_link_libraries(peer-cpp PRIVATE FairMQ::FairMQ)
add_executable(peer-fortran peer.f90)
target_link_libraries(peer-fortran PRIVATE fmq::fortran)
configure_file(peer.py peer-python COPYONLY)

function(add_language_test name transport)
  set(test languages.${name}.${transport})
  add_test(NAME ${test} COMMAND ${ARGN})
  set_tests_properties(${test} PROPERTIES LABELS "languages;${transport}" TIMEOUT 60)
  if(name MATCHES "python")
    set_tests_properties(${test} PROPERTIES
      FIXTURES_REQUIRED python ENVIRONMENT_MODIFICATION "${FMQ_PYTHON_ENVIRONMENT}")
  endif()
endfunction()

foreach(transport shmem zeromq)
  foreach(sender c cpp python fortran)
    foreach(receiver c cpp python fortran)
      add_language_test(${sender}_to_${receiver} ${transport}
        "${CMAKE_CURRENT_SOURCE_DIR}/exchange.sh" ${sender} ${receiver} ${transport})
    endforeach()
  endforeach()
endforeach()

fmq_add_pytest(languages test_chain.py NEEDS_PACKAGE)
