/* Looks a word up in the lexicon, with no branch. Private to the C files. */
#pragma once
#include "hash_inline.h"
#include "text/lexicon.h"

/* A cuckoo table: a word is in one of two slots, which holds its key's top 16 bits and then its flags. */
enum { LEXICON_SLOTS = 1 << 12, LEXICON_FLAGS = 1 << 16 };
extern uint32_t ss_lexicon[LEXICON_SLOTS];

/* A word of two glyphs is known by its stem, which covers both. */
SS_INLINE uint32_t key_of_word(const ss_word *word) {
    return word->flags & SS_GLYPH ? word->stem : word->hash;
}

SS_INLINE uint32_t other_slot(uint32_t slot, uint32_t key) {
    return (slot ^ key / LEXICON_FLAGS) % LEXICON_SLOTS;
}

/* The flags of lexicon.h that hold for a word. */
SS_INLINE unsigned ss_meaning(const ss_word *word) {
    const uint32_t key = key_of_word(word), slot = key % LEXICON_SLOTS, tag = key - key % LEXICON_FLAGS;
    const uint32_t first = ss_lexicon[slot] ^ tag, second = ss_lexicon[other_slot(slot, key)] ^ tag;
    return (first & -(uint32_t)(first < LEXICON_FLAGS)) | (second & -(uint32_t)(second < LEXICON_FLAGS));
}
