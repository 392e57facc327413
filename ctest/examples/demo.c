// The readout chain as `make demo` runs it: on the user's files, with mistakes, and cut short.

#include "script.h"

enum { PAYLOAD_SIZE = (1 << 20) - 32, REFUSED = 2 };

static void write_pattern(const char *path, size_t size) {
    char *data = malloc(size + 1);
    FILE *file = fopen(path, "w");
    CHECK(data && file);
    pattern_fill(data, size, size);
    CHECK(fwrite(data, 1, size, file) == size && fclose(file) == 0);
    free(data);
}

static void check_pattern(const char *path, size_t size) {
    char *data = malloc(size + 1);
    FILE *file = fopen(path, "r");
    CHECK(data && file);
    CHECK_EQ(fread(data, 1, size + 1, file), size);
    CHECK(pattern_matches(data, size, size));
    fclose(file);
    free(data);
}

static pid_t start_demo(const char *input, const char *output) {
    setenv("INPUT", input, true);
    setenv("OUTPUT", output, true);
    return script_start("readout/start.sh");
}

static void check_failure(pid_t demo, int status, const char *cause) {
    CHECK_EQ(script_wait(demo), status);
    CHECK_CONTAINS(read_text("printed"), cause);
}

CASE(files_of_any_length_arrive, SHMEM_ONLY, .labels = "examples") {
    const char *input = "-it's a \"$file\" *", *output = "--copy of `it`";
    const size_t sizes[] = {30 * PAYLOAD_SIZE + 1, 4 * PAYLOAD_SIZE, PAYLOAD_SIZE - 1, 1, 0};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        write_pattern(input, sizes[i]);
        CHECK_EQ(script_wait(start_demo(input, output)), 0);
        check_pattern(output, sizes[i]);
    }
}

CASE(a_mistake_costs_no_file, SHMEM_ONLY, .labels = "examples") {
    write_pattern("data", 1000);
    CHECK_EQ(link("data", "alias"), 0);
    check_failure(start_demo("missing", "data"), REFUSED, "\"missing\" does not exist");
    check_failure(start_demo(".", "data"), REFUSED, "is a folder");
    check_failure(start_demo("data", "alias"), REFUSED, "same file");
    check_failure(start_demo("", "data"), REFUSED, "made-up data would replace it");
    check_pattern("data", 1000);
}

CASE(an_unwritable_output_fails, SHMEM_ONLY, .labels = "examples") {
    write_pattern("data", 40 * PAYLOAD_SIZE);
    check_failure(start_demo("data", "nowhere/copy"), 1, "nowhere/copy\": No such file or directory");
    check_failure(start_demo("data", "/dev/full"), 1, "No space left on device");
}

// The harness checks that no process and no shared memory is left.
static pid_t start_endless_demo(void) {
    fclose(fopen("printed", "w"));
    pid_t demo = start_demo("/dev/zero", "");
    CHECK_EVENTUALLY(strstr(read_text("printed"), "MB/s"));
    return demo;
}

CASE(ctrl_c_ends_every_device, SHMEM_ONLY, .labels = "examples") {
    signal(SIGINT, SIG_DFL); // A shell cannot trap a signal that it starts with ignored.
    pid_t demo = start_endless_demo();
    child_signal(demo, SIGINT);
    CHECK_EQ(script_wait(demo), 128 + SIGINT);
}

static pid_t find_device(pid_t demo, const char *program) {
    const char *children = read_text(test_format("/proc/%d/task/%d/children", demo, demo));
    for (int child, length; sscanf(children, "%d%n", &child, &length) == 1; children += length)
        if (strcmp(read_text(test_format("/proc/%d/comm", child)), test_format("%s\n", program)) == 0)
            return child;
    FAIL("%s is not running", program);
}

CASE(one_death_ends_every_device, SHMEM_ONLY, .kills = true, .timeout_s = 60, .labels = "examples") {
    const char *const devices[] = {"readout", "builder", "sender", "receiver"};
    for (size_t i = 0; i < 4; i++) {
        pid_t demo = start_endless_demo();
        child_signal(find_device(demo, devices[i]), i % 2 ? SIGTERM : SIGKILL);
        check_failure(demo, 1, test_format("%s failed", devices[i]));
        CHECK_EQ(test_shm_file_count(), 0);
    }
}
