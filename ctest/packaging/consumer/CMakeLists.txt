cmake_minimum_required(VERSION 3.20)
project(consumer C)

find_package(fmq ${WANTED_VERSION} REQUIRED)
add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE fmq::fmq)
