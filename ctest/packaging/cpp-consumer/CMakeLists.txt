# A project that finds FairMQ in the ways that experiments do. PRESENTED is the version that it must get.

cmake_minimum_required(VERSION 3.11)
project(cpp-consumer CXX)

find_package(FairMQ 1.11 QUIET)
if(FairMQ_FOUND)
  message(FATAL_ERROR "A version above ${FairMQ_VERSION} was accepted")
endif()

find_package(Boost REQUIRED COMPONENTS regex)
set(own_boost_libraries "${Boost_LIBRARIES}")
find_package(FairMQ 1.4.0 REQUIRED COMPONENTS fairmq)
if(NOT Boost_LIBRARIES STREQUAL own_boost_libraries)
  message(FATAL_ERROR "The package changed Boost_LIBRARIES to ${Boost_LIBRARIES}")
endif()
if(NOT FairMQ_VERSION STREQUAL PRESENTED OR NOT FairMQ_GIT_VERSION STREQUAL PRESENTED)
  message(FATAL_ERROR "The package presents ${FairMQ_VERSION} and ${FairMQ_GIT_VERSION}")
endif()
foreach(folder PREFIX BINDIR INCDIR LIBDIR DATADIR CMAKEMODDIR)
  string(FIND "${FairMQ_${folder}}" "${CMAKE_PREFIX_PATH}" position)
  if(NOT position EQUAL 0)
    message(FATAL_ERROR "FairMQ_${folder} is '${FairMQ_${folder}}', which is outside the prefix")
  endif()
endforeach()
foreach(dependency IN LISTS FairMQ_PACKAGE_DEPENDENCIES)
  find_package(${dependency} ${FairMQ_${dependency}_VERSION} REQUIRED ${FairMQ_${dependency}_COMPONENTS})
endforeach()

# Compiled once, and with none of the target's definitions.
add_library(main OBJECT main.cpp)
target_compile_features(main PRIVATE cxx_std_17)
target_compile_options(main PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Werror)
target_include_directories(main PRIVATE ${FairMQ_INCDIR} ${FairMQ_INCDIR}/fairmq ${FairLogger_INCDIR})

add_executable(by-target $<TARGET_OBJECTS:main>)
target_link_libraries(by-target FairMQ::FairMQ FairMQ::Tools)

link_directories(${FairMQ_LIBDIR} ${FairLogger_LIBDIR})
add_executable(by-name $<TARGET_OBJECTS:main>)
target_link_libraries(by-name fairmq FairLogger fmt)
add_executable(by-older-name $<TARGET_OBJECTS:main>)
target_link_libraries(by-older-name FairMQ FairLogger fmt)
