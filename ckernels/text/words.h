/* Splits UTF-8 text into case-folded, hashed words. See docs/kernels.md. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define SS_WORDS_AT_ONCE 512

/* Word flags. */
#define SS_DIGITS 1
#define SS_GLYPH 2 /* One Han or kana character. */
#define SS_TOPICAL 4 /* No digits, and long enough to carry a subject. */

typedef struct {
    uint32_t hash;
    uint32_t stem; /* Hash of its first six characters; for a glyph, of it and the one before. */
    uint32_t start; /* In bytes. */
    uint16_t length; /* In bytes, at most 65,535. */
    uint16_t flags;
} ss_word;

/* Write the next words, at most SS_WORDS_AT_ONCE, and move `offset` past them. The text is read when
   `offset` reaches `length`, which must be under 4 GiB. Invalid UTF-8 separates words. */
size_t ss_words(const char *text, size_t length, size_t *offset, ss_word *words);
