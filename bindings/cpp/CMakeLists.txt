# libfairmq: FairMQ's C++ interface over the C ABI. It is built if Boost and a logger's dependencies are found.

set(FMQ_CPP AUTO CACHE STRING "Whether to build the C++ interface: ON, OFF, or AUTO for where its dependencies are")
set(FMQ_FAIRLOGGER AUTO CACHE STRING "SITE for an installed FairLogger, BUILTIN for libfmq's own, or AUTO for either")
set(FMQ_FAIRMQ_VERSION 1.10.0 CACHE STRING "The FairMQ version to present. Below 1.10, fair::mq::pmr is Boost's")

if(NOT FMQ_FAIRMQ_VERSION MATCHES "^1\\.([4-9]|10)\\.([0-9]+)$")
  message(FATAL_ERROR "FMQ_FAIRMQ_VERSION is '${FMQ_FAIRMQ_VERSION}': give one from 1.4.0 to 1.10.x, such as 1.8.9")
endif()
set(fairmq_minor ${CMAKE_MATCH_1})
set(fairmq_patch ${CMAKE_MATCH_2})
if(NOT FMQ_FAIRLOGGER MATCHES "^(AUTO|SITE|BUILTIN)$")
  message(FATAL_ERROR "FMQ_FAIRLOGGER is '${FMQ_FAIRLOGGER}': give AUTO, SITE or BUILTIN")
endif()
if(NOT FMQ_CPP)
  message(STATUS "C++ interface: not built, since FMQ_CPP is ${FMQ_CPP}")
  return()
endif()

# FairMQ passes all of these on to its users, whose code leans on that.
set(boost_components container program_options filesystem date_time regex)
find_package(Threads REQUIRED)
find_package(Boost 1.66 QUIET COMPONENTS ${boost_components})
find_package(fmt QUIET)
if(NOT FMQ_FAIRLOGGER STREQUAL "BUILTIN")
  set(FMQ_SEEKS_SITE_FAIRLOGGER TRUE) # Passes over the package of an earlier libfmq.
  find_package(FairLogger 1.6 QUIET)
endif()

if(FMQ_FAIRLOGGER STREQUAL "SITE" AND NOT FairLogger_FOUND)
  message(FATAL_ERROR "FairLogger 1.6 or later was not found: add its prefix to CMAKE_PREFIX_PATH")
elseif(NOT Boost_FOUND)
  list(JOIN boost_components ", " names)
  set(lacking "Boost 1.66 or later with ${names}")
elseif(NOT FairLogger_FOUND AND NOT fmt_FOUND)
  set(lacking "FairLogger or fmt")
endif()
if(lacking AND FMQ_CPP STREQUAL "AUTO")
  message(STATUS "C++ interface: not built, for want of ${lacking}")
  return()
elseif(lacking)
  message(FATAL_ERROR "The C++ interface needs ${lacking}")
endif()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/${bin_to_lib}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options(-Wall -Wextra)

file(GLOB sources CONFIGURE_DEPENDS *.cpp shmem/*.cpp tools/*.cpp)
if(FairLogger_FOUND)
  set(logger "FairLogger ${FairLogger_VERSION} from ${FairLogger_PREFIX}")
  list(APPEND sources logger/ToSiteLogger.cpp)
else()
  set(logger "libfmq's own FairLogger package")
  add_subdirectory(logger)
endif()

configure_file(Version.h.in include/fairmq/Version.h @ONLY)
add_library(FairMQ SHARED ${sources})
add_library(FairMQ::FairMQ ALIAS FairMQ)
# The soname keeps it apart from FairMQ's own library, whose binary interface differs.
set_target_properties(FairMQ PROPERTIES OUTPUT_NAME fairmq SOVERSION fmq${PROJECT_VERSION_MAJOR})
target_compile_features(FairMQ PUBLIC cxx_std_17)
target_compile_definitions(FairMQ PUBLIC FAIRMQ_HAS_STD_FILESYSTEM=1 FAIRMQ_HAS_STD_PMR=1
  PRIVATE BOOST_BIND_GLOBAL_PLACEHOLDERS) # Boost 1.74's JSON parser warns without it.
foreach(folder "" /fairmq) # Some code includes the headers without their folder.
  target_include_directories(FairMQ PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include${folder}>"
    "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include${folder}>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}${folder}>")
endforeach()
target_link_libraries(FairMQ PUBLIC fmq::fmq FairLogger::FairLogger Threads::Threads ${CMAKE_DL_LIBS} rt
  Boost::boost Boost::container Boost::filesystem Boost::program_options Boost::regex)
# A message passes through several of these calls, so each must be direct.
target_compile_options(FairMQ PRIVATE -fno-plt -fno-semantic-interposition)
target_link_options(FairMQ PRIVATE LINKER:-Bsymbolic-functions)
target_precompile_headers(FairMQ PRIVATE <boost/any.hpp> <boost/container/flat_map.hpp> <boost/program_options.hpp>
  <fairlogger/Logger.h> <memory_resource> <thread>)
install(TARGETS FairMQ EXPORT FairMQ)
add_dependencies(fmq-installed FairMQ)

include(cmake/Package.cmake)
message(STATUS "C++ interface: FairMQ ${FMQ_FAIRMQ_VERSION}, with Boost ${Boost_VERSION} and ${logger}")
