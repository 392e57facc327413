# fmq.h must compile without a warning, and link, in the oldest dialects that it supports.

configure_file(use_header.c use_header.cpp COPYONLY)
add_executable(header-c99 use_header.c)
add_executable(header-c++11 "${CMAKE_CURRENT_BINARY_DIR}/use_header.cpp")

foreach(dialect c99 c++11)
  set_target_properties(header-${dialect} PROPERTIES
    C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 11 CXX_EXTENSIONS OFF
    NO_SYSTEM_FROM_IMPORTED ON) # A system header's warnings would be hidden.
  target_compile_options(header-${dialect} PRIVATE -Wpedantic -Werror)
  target_link_libraries(header-${dialect} PRIVATE fmq::fmq)
  add_test(NAME header.${dialect} COMMAND header-${dialect})
  set_tests_properties(header.${dialect} PROPERTIES LABELS "c;header")
endforeach()
