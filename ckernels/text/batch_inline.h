/* Reads a batch of words. Private to the C files. */
#pragma once
#include "hash_inline.h"
#include "text/columns.h"
#include "text/words.h"

enum { BATCH_ROOM = SS_WORDS_AT_ONCE + SS_GROUP };
_Static_assert(sizeof(((ss_batch *)0)->hashes) == 4 * (SS_BEFORE + BATCH_ROOM), "room for a whole batch");

/* One row of a batch. */
typedef struct {
    uint32_t hash, stem, start, length;
    uint32_t flags; /* SS_DIGITS, SS_GLYPH and SS_TOPICAL. */
} Word;

/* A loop that runs on to the end of a group needs no scalar tail. */
SS_INLINE size_t whole_groups(size_t count) { return (count + SS_GROUP - 1) / SS_GROUP * SS_GROUP; }

/* The traits of a word that has these flags of lexicon.h. */
#define MEANS(meaning) ((uint32_t)(meaning) << 16)

/* In both of these, -1 is the word before the batch. */
SS_INLINE unsigned meaning_at(const ss_batch *batch, size_t i) { return batch->traits[SS_BEFORE + i] >> 16; }

SS_INLINE Word word_at(const ss_batch *batch, size_t i) {
    i += SS_BEFORE;
    return (Word){batch->hashes[i], batch->stems[i], batch->starts[i], batch->lengths[i],
                  batch->traits[i] & (SS_DIGITS | SS_GLYPH | SS_TOPICAL)};
}

/* List which of the first `count` words have one of these meanings. */
SS_INLINE size_t find_meaning(const ss_batch *batch, size_t count, unsigned meaning, uint16_t *places) {
    if (!(batch->some_traits & MEANS(meaning))) return 0;
    return ss_find(batch->traits + SS_BEFORE, count, MEANS(meaning), 0, places);
}
