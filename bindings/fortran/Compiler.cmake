# Enables Fortran if there is a compiler. CMake wants that done at the top, for the folders that share the language.

set(FMQ_FORTRAN AUTO CACHE STRING "Whether to build the Fortran module: ON, OFF, or AUTO for where a compiler is")
if(FMQ_FORTRAN STREQUAL "AUTO")
  include(CheckLanguage)
  if(NOT CMAKE_Fortran_COMPILER)
    unset(CMAKE_Fortran_COMPILER CACHE) # One may have been installed since the last look.
  endif()
  check_language(Fortran)
endif()
if(FMQ_FORTRAN AND (CMAKE_Fortran_COMPILER OR NOT FMQ_FORTRAN STREQUAL "AUTO"))
  enable_language(Fortran)
endif()

if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  # A procedure that overrides another must take all of its arguments, used or not.
  string(APPEND CMAKE_Fortran_FLAGS " -std=f2008 -Wall -Wextra -Wno-unused-dummy-argument")
endif()
