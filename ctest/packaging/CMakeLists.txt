# Tests of the install rules. They need this project's build folder, so ctest/ on its own leaves them out.

if(FMQ_SANITIZE)
  return() # An instrumented library loads only into instrumented programs.
endif()

set(checks demo find_package pkg_config conformance_suite exports notices)
if(TARGET FairMQ::FairMQ)
  list(APPEND checks fairmq_package)
endif()
if(TARGET fmq::fortran)
  list(APPEND checks fortran fortran_from_source)
endif()
if(TARGET FairMQ::FairMQ AND TARGET fmq::fortran AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.24)
  list(APPEND checks embedding)
endif()

foreach(check IN LISTS checks)
  add_test(NAME packaging.${check} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check.sh" ${check})
  string(REGEX MATCH "^fortran" language ${check})
  set_tests_properties(packaging.${check} PROPERTIES LABELS "packaging;${language}" TIMEOUT 300 RESOURCE_LOCK install
    ENVIRONMENT "CMAKE=${CMAKE_COMMAND};CTEST=${CMAKE_CTEST_COMMAND};CC=${CMAKE_C_COMPILER};BUILD=${PROJECT_BINARY_DIR};\
FC=${CMAKE_Fortran_COMPILER};LIBDIR=${CMAKE_INSTALL_LIBDIR};VERSION=${PROJECT_VERSION};FAIRMQ_VERSION=${FMQ_FAIRMQ_VERSION}")
endforeach()
