# Topology files, and the commands that check, draw and run them.

file(GLOB files CONFIGURE_DEPENDS test_*.py)
fmq_add_pytest(topology ${files})

add_executable(actor actor.c)
target_link_libraries(actor PRIVATE fmq::fmq)
target_compile_options(actor PRIVATE -Wall -Wextra)
