# Needs a library with crash points, and so is not part of the suite that a site runs on its installation.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/transport/shmem/*.rs")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  file(READ "${source}" text)
  string(REGEX MATCHALL "crash_point!\\(\"[a-z.-]+\"" calls "${text}")
  list(TRANSFORM calls REPLACE "crash_point!\\(" "")
  list(APPEND points ${calls})
endforeach()
list(JOIN points "," points)

add_executable(test-crash_points crash_points.c)
target_compile_definitions(test-crash_points PRIVATE "CRASH_POINTS=${points}")
target_compile_options(test-crash_points PRIVATE -Wall -Wextra)
fmq_add_cases(crash_points)
