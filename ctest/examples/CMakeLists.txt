# Runs each example from its topology file. The readout chain is also the demo, and so has more cases.

fmq_add_pytest(examples test_c.py test_demo.py)
fmq_add_pytest(examples test_python.py NEEDS_PACKAGE)
if(TARGET fmq::fortran)
  fmq_add_pytest(examples test_fortran.py)
endif()
