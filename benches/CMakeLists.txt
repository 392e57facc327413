# The benchmarks are a project of their own, so that they time an installed libfmq. `make bench` builds and runs them.

cmake_minimum_required(VERSION 3.20)
project(fmq-benches C CXX)

set(LIBRARY "" CACHE PATH "Where the library to time is installed: libfmq, FairMQ, iceoryx2 or Aeron")

# The workloads reach each library through library.h, which must cost nothing.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
add_compile_options(-Wall -Wextra)
find_package(Threads REQUIRED)
list(PREPEND CMAKE_PREFIX_PATH "${LIBRARY}")
set(workloads main.c stand_ins.c workloads.c)

find_package(iceoryx2-c QUIET PATHS "${LIBRARY}" NO_DEFAULT_PATH)
if(iceoryx2-c_FOUND)
  add_executable(bench-c ${workloads} with_iceoryx2.c)
  target_link_libraries(bench-c PRIVATE iceoryx2-c::static-lib Threads::Threads)
  return()
endif()

find_package(aeron QUIET PATHS "${LIBRARY}" NO_DEFAULT_PATH)
if(aeron_FOUND)
  add_executable(bench-c ${workloads} with_aeron.c)
  target_link_libraries(bench-c PRIVATE aeron::aeron_static aeron::aeron_driver_static Threads::Threads)
  return()
endif()

find_package(fmq QUIET PATHS "${LIBRARY}" NO_DEFAULT_PATH)
if(fmq_FOUND)
  add_executable(bench-c ${workloads} with_libfmq.c)
  target_link_libraries(bench-c PRIVATE fmq::fmq Threads::Threads)
  add_executable(bench-tcp ${workloads} with_tcp.c)
  target_link_libraries(bench-tcp PRIVATE Threads::Threads)
  add_executable(growth growth.c)
  target_link_libraries(growth PRIVATE fmq::fmq)
  add_executable(idle-c idle.c)
  target_link_libraries(idle-c PRIVATE fmq::fmq)
  add_executable(calls-c calls/job.c calls/device.c)
  target_link_libraries(calls-c PRIVATE fmq::fmq)

  enable_language(Fortran)
  # The module as it is installed, which is what a Fortran program gets by default.
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
  find_package(fmq REQUIRED COMPONENTS Fortran)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
  add_executable(bench-fortran ${workloads} with_fortran.f90)
  target_link_libraries(bench-fortran PRIVATE fmq::fortran Threads::Threads)
  # And as the package builds it for a project that optimises across files.
  include("${fmq_DIR}/Module.cmake")
  fmq_compile_fortran(fmq-fortran "${LIBRARY}/share/fmq/fortran" "${LIBRARY}/share/fmq/fortran")
  add_executable(bench-fortran-inlined ${workloads} with_fortran.f90)
  target_link_libraries(bench-fortran-inlined PRIVATE fmq-fortran Threads::Threads)
  set_target_properties(bench-fortran-inlined PROPERTIES Fortran_MODULE_DIRECTORY inlined)
  set_target_properties(bench-fortran bench-fortran-inlined PROPERTIES LINKER_LANGUAGE C)
  add_executable(calls-fortran calls/job.c calls/device.f90)
  target_link_libraries(calls-fortran PRIVATE fmq::fortran)
  target_compile_options(calls-fortran PRIVATE $<$<COMPILE_LANGUAGE:Fortran>:-Wno-unused-dummy-argument>)
endif()

# The same C++ sources serve both libraries.
find_package(FairMQ REQUIRED PATHS "${LIBRARY}" NO_DEFAULT_PATH)
find_package(Boost REQUIRED COMPONENTS ${FairMQ_Boost_COMPONENTS})
find_package(fmt QUIET) # FairLogger may bring its own.
find_package(FairLogger REQUIRED)
add_executable(bench-cpp ${workloads} with_fairmq.cpp)
target_link_libraries(bench-cpp PRIVATE FairMQ::FairMQ Threads::Threads)
add_executable(idle-cpp idle.cpp)
target_link_libraries(idle-cpp PRIVATE FairMQ::FairMQ)
add_executable(calls-cpp calls/job.c calls/device.cpp)
target_link_libraries(calls-cpp PRIVATE FairMQ::FairMQ Threads::Threads)
file(CREATE_LINK "${LIBRARY}/bin" "${CMAKE_BINARY_DIR}/programs" SYMBOLIC)
