# Swap, recordings, sequencing and trees, with real processes.

file(GLOB files CONFIGURE_DEPENDS test_*.py)
fmq_add_pytest(streams ${files} NEEDS_PACKAGE)

# For `make tree`, of which test_tree_runs.py runs a small one.
add_executable(bench-tree ../../benches/tree.c)
target_link_libraries(bench-tree PRIVATE fmq::fmq)
target_compile_options(bench-tree PRIVATE -Wall -Wextra)
