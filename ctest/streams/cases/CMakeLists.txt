# Destinations at run time, sequenced channels and replay merge, through fmq.h.

foreach(area destinations sequence merge campaign)
  add_executable(test-${area} ${area}.c numbered.c)
  fmq_add_cases(${area})
endforeach()
