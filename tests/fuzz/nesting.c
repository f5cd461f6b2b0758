/* The first byte is the limit, and the rest is the text. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch.h"
#include "text/nesting.h"

/* A byte at a time. */
static ptrdiff_t expected_length(const char *text, size_t length, int limit) {
    int depth = 0, in_string = 0, is_escaped = 0;
    for (size_t at = 0; at < length; at++) {
        const char byte = text[at];
        in_string ^= byte == '"' && !is_escaped;
        is_escaped = byte == '\\' && !is_escaped;
        if (in_string || !byte || !strchr("[]{}", byte)) continue;
        depth += byte == '[' || byte == '{' ? 1 : -1;
        if (depth > limit) return -1;
        if (depth <= 0) return (ptrdiff_t)at + 1;
    }
    return (ptrdiff_t)length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) return 0;
    const int limit = 1 + data[0] % 64;
    const size_t length = size - 1;
    char *text = memcpy(malloc(length), data + 1, length);
    /* Half of the time, most bytes are ones that matter. */
    for (size_t at = 0; at < length && data[0] & 128; at++) text[at] = "\\\\\\\"[{]a"[text[at] & 7];
    for (int path = SS_PORTABLE; path <= SS_AVX2; path++) {
        ss_choose_path(path);
        if (ss_json_length(text, length, limit) != expected_length(text, length, limit)) abort();
    }
    ss_flatten_json(text, length, limit);
    free(text);
    return 0;
}
