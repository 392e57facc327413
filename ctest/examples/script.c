#include "script.h"

pid_t script_start(const char *script) {
    const char *path = test_format("%s/%s", EXAMPLES_BUILT, script), *shmid = test_format("%u", test_shmid());
    return child_exec(
        (const char *[]){"sh", "-c", "exec \"$@\" >printed 2>&1", "sh", path, test_kind(), "--shmid", shmid, NULL});
}

int script_wait(pid_t script) {
    int status = child_wait(script);
    fputs(read_text("printed"), stdout);
    return status;
}

const char *read_text(const char *path) {
    static char text[1 << 16];
    FILE *file = fopen(path, "r");
    CHECK(file);
    size_t size = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    return test_format("%.*s", (int)size, text);
}
