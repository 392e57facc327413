# Swap, recordings, sequencing and trees, with real processes.

file(GLOB files CONFIGURE_DEPENDS test_*.py)
fmq_add_pytest(streams ${files} NEEDS_PACKAGE)
