/* Bounds the depth of JSON text, as parsers take stack for each level. */
#pragma once
#include <stddef.h>

/* How many bytes the first array or object takes: all of them if it never ends, and -1 if it has more than
   `limit` levels. Nothing else is checked, so this holds for as far as a parser gets. */
ptrdiff_t ss_json_length(const char *text, size_t length, int limit);

/* Turn each array or object below `limit` levels into a string of its words, in place.
   It stops where the first array or object ends, as a parser does. */
void ss_flatten_json(char *text, size_t length, int limit);
