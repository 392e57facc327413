// The main function of a tool, and of a device in a build without the C++ interface.

#include <fmq.h>

extern const char program_name[];

int main(int argc, char *argv[]) {
    return fmq_builtin_main(program_name, argc, argv);
}
