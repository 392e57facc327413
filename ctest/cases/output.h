// Reading what a process has written.

#ifndef OUTPUT_H
#define OUTPUT_H

#include "harness.h"

#include <regex.h>

// The start of a file, or "" if there is none. The text lasts until the next call.
static inline const char *text_in(const char *path) {
    static char text[1 << 16];
    FILE *file = fopen(path, "r");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file)
        fclose(file);
    return text;
}

// Whether a line of the text matches an extended regular expression.
static inline bool has_line(const char *text, const char *pattern) {
    regex_t compiled;
    CHECK_EQ(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

#endif
