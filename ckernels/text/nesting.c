#include "text/nesting.h"

#include <stdbool.h>

void ss_flatten_json(char *text, size_t length, int limit) {
    ptrdiff_t depth = 0;
    bool in_string = false;
    for (size_t at = 0; at < length; at++) {
        const char byte = text[at];
        if (byte == '"') {
            in_string = !in_string;
            if (depth > limit) text[at] = ' ';
        } else if (in_string) {
            at += byte == '\\'; /* An escape is as valid in the new string as in this one. */
        } else if (byte == '[' || byte == '{') {
            if (depth++ == limit) text[at] = '"';
        } else if (byte == ']' || byte == '}') {
            if (--depth == limit) text[at] = '"';
            if (depth <= 0) return;
        } else if (depth > limit && (byte == '\\' || (unsigned char)byte < ' ')) {
            text[at] = ' ';
        }
    }
}
