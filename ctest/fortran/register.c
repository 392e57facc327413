// Hands the Fortran subroutines that cases.h names to the harness.

#include "harness.h"

#define FORTRAN_CASE(id)                                                                                               \
    void id(void);                                                                                                     \
    __attribute__((constructor)) static void register_##id(void) {                                                     \
        static struct test_case test = {.name = #id, .body = id, .runs_on = EACH_TRANSPORT};                           \
        test_register(&test);                                                                                          \
    }

#include "cases.h"
