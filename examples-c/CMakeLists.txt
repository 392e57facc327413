# Builds each example beside a copy of its topology. This folder also configures on its own, against an installed libfmq.

cmake_minimum_required(VERSION 3.20)
if(NOT TARGET fmq::fmq)
  project(fmq-examples C)
  find_package(fmq REQUIRED)
endif()
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
add_compile_options(-Wall -Wextra)

file(GLOB files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS */*.sh */*.toml)
foreach(file IN LISTS files)
  configure_file(${file} ${file} COPYONLY)
endforeach()

add_custom_target(examples)
file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS */*.c)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH example)
  cmake_path(GET source STEM program)
  set(target example-${example}-${program})
  add_executable(${target} ${source})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE fmq::fmq Threads::Threads)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${program} RUNTIME_OUTPUT_DIRECTORY ${example})
  add_dependencies(examples ${target})
endforeach()
