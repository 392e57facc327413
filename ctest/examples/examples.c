// Each example must end by itself and print its expected.txt.

#include "script.h"

// The lines of several devices mix, and so are sorted. The library's own lines start with the time.
static void check_example(const char *example, const char *script) {
    CHECK_EQ(script_wait(script_start(test_format("%s/%s", example, script))), 0);
    const char *expected = test_format("%s/%s/expected.txt", EXAMPLES_SOURCE, example);
    const char *compare = "diff <(sort \"$0\") <(grep -v '^\\[' printed | sort)";
    child_join(child_exec((const char *[]){"bash", "-c", compare, expected, NULL}));
}

#define EXAMPLE(id, example, script)                                                                                   \
    CASE(id, EACH_TRANSPORT) {                                                                                         \
        check_example(example, script);                                                                                \
    }

EXAMPLE(one_to_one, "1-1", "start.sh")
EXAMPLE(one_to_n_to_one, "1-n-1", "start.sh")
EXAMPLE(req_rep, "req-rep", "start.sh")
EXAMPLE(multipart, "multipart", "start.sh")
EXAMPLE(copypush, "copypush", "start.sh")
EXAMPLE(multiple_channels, "multiple-channels", "start.sh")
EXAMPLE(multiple_transports, "multiple-transports", "start.sh")
EXAMPLE(region, "region", "start.sh")
EXAMPLE(n_to_m, "n-m", "start.sh")
EXAMPLE(n_to_m_pair, "n-m", "start-pair.sh")
EXAMPLE(builtin_devices, "builtin-devices", "start.sh")
EXAMPLE(custom_controller, "custom-controller", "start.sh")

CASE(readout, EACH_TRANSPORT) {
    setenv("SIZE", "100000001", true);
    CHECK_EQ(script_wait(script_start("readout/start.sh")), 0);
    CHECK_CONTAINS(read_text("printed"), "receiver: 100000001 bytes arrived");
}
