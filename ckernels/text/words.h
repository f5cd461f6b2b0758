/* Splits UTF-8 text into case-folded, hashed words. See docs/kernels.md. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define SS_WORDS_AT_ONCE 512
#define SS_BEFORE 8

/* Word flags. */
#define SS_DIGITS 1
#define SS_GLYPH 2 /* One Han or kana character. */
#define SS_TOPICAL 4 /* No digits, and long enough to carry a subject. */
#define SS_CAPITAL 8 /* Its first character is an ASCII capital. */

/* Words in columns, which vector loops can read. They begin at SS_BEFORE, which leaves room for the end of
   the batch before. Past `count`, the rest of a group of eight is arbitrary. */
typedef struct {
    size_t count, glyphs;
    uint32_t some_traits; /* At least those that any of its words has. Set by `ss_look_up`. */
    uint32_t hashes[528];
    uint32_t stems[528]; /* Hash of the first six characters; for a glyph, of it and the one before. */
    uint32_t starts[528], lengths[528]; /* In bytes. A length is at most 65,535. */
    uint32_t traits[528]; /* The flags above. `ss_look_up` adds the word's meanings. */
} ss_batch;

/* Read the next words, at most SS_WORDS_AT_ONCE, and move `offset` past them. The text is read when
   `offset` reaches `length`, which must be under 4 GiB. Invalid UTF-8 separates words. */
void ss_read_batch(const char *text, size_t length, size_t *offset, ss_batch *batch);
