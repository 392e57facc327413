# Waypoints, on real brokers.

add_executable(waypoint-end end.c)
target_compile_definitions(waypoint-end PRIVATE _GNU_SOURCE)
target_compile_options(waypoint-end PRIVATE -Wall -Wextra)
target_link_libraries(waypoint-end PRIVATE fmq::fmq)
set_target_properties(waypoint-end PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

file(GLOB files CONFIGURE_DEPENDS test_*.py)
fmq_add_pytest(waypoints ${files} AS_ONE)
