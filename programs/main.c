// The main function of the program fairmq-<PROGRAM>, where it needs no C++.

#include <fmq.h>

int main(int argc, char *argv[]) {
    return fmq_builtin_main(PROGRAM, argc, argv);
}
