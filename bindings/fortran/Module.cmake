# Compiles the Fortran module. The build uses this, and so does the package, for a compiler other than the build's.

# fmq_compile_fortran(<target> <folder of fmq.F90> <folder of fmq_c.f90>)
function(fmq_compile_fortran target sources generated)
  set(modules "${CMAKE_CURRENT_BINARY_DIR}/fmq-modules")
  file(MAKE_DIRECTORY "${modules}")
  add_library(${target} STATIC "${sources}/fmq.F90")
  set_target_properties(${target} PROPERTIES Fortran_MODULE_DIRECTORY "${modules}" POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE "${generated}" INTERFACE "${modules}")
  target_link_libraries(${target} PUBLIC fmq::fmq)
  # Callbacks and threads enter its procedures more than once at a time.
  target_compile_options(${target} PRIVATE
    "$<$<Fortran_COMPILER_ID:GNU>:-frecursive;-fno-plt;-fno-semantic-interposition;-Wno-unused-dummy-argument>"
    "$<$<Fortran_COMPILER_ID:Intel,IntelLLVM>:-recursive>")
endfunction()
