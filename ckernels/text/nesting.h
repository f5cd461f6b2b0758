/* Bounds the depth of JSON text, as parsers take stack for each level. */
#pragma once
#include <stddef.h>

/* Turn each array or object below `limit` levels into a string of its words, in place.
   It stops where the first array or object ends, as a parser does. */
void ss_flatten_json(char *text, size_t length, int limit);
