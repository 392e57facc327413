# Topology files, and the commands that check, draw and run them.

file(GLOB files CONFIGURE_DEPENDS test_*.py)
fmq_add_pytest(topology ${files})
