/* Classes of ASCII characters, whatever the locale. Private to the C files. */
#pragma once
#include <stdbool.h>
#include <string.h>

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
static inline bool is_one_of(char c, const char *set) { return c && strchr(set, c); }
