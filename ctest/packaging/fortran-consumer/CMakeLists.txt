cmake_minimum_required(VERSION 3.20)
project(consumer Fortran)

find_package(fmq REQUIRED COMPONENTS Fortran)
add_executable(consumer main.f90)
target_link_libraries(consumer PRIVATE fmq::fortran)
