# The benchmarks are a project of their own, so that they time an installed libfmq. `make bench` builds and runs them.

cmake_minimum_required(VERSION 3.20)
project(fmq-benches C CXX)

set(FAIRMQ "" CACHE PATH "Where FairMQ is installed, to time it beside libfmq")

# The workloads reach each library through library.h, which must cost nothing.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
add_compile_options(-Wall -Wextra)
find_package(Threads REQUIRED)

find_package(fmq REQUIRED)
add_executable(bench-libfmq main.c workloads.c with_libfmq.c)
target_link_libraries(bench-libfmq PRIVATE fmq::fmq Threads::Threads)
add_executable(idle-libfmq idle.c)
target_link_libraries(idle-libfmq PRIVATE fmq::fmq)

if(FAIRMQ)
  list(APPEND CMAKE_PREFIX_PATH "${FAIRMQ}")
  find_package(FairMQ REQUIRED PATHS "${FAIRMQ}" NO_DEFAULT_PATH)
  find_package(Boost REQUIRED COMPONENTS ${FairMQ_Boost_COMPONENTS})
  find_package(fmt QUIET) # FairLogger may bring its own.
  find_package(FairLogger REQUIRED)
  add_executable(bench-fairmq main.c workloads.c with_fairmq.cpp)
  target_compile_features(bench-fairmq PRIVATE cxx_std_17)
  target_link_libraries(bench-fairmq PRIVATE FairMQ::FairMQ Threads::Threads)
endif()
