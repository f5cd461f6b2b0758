#include "text/lexicon.h"

#include "text/lexicon_inline.h"

uint32_t ss_lexicon[LEXICON_SLOTS];

static void add(const ss_word *word, unsigned meaning) {
    const uint32_t key = key_of_word(word);
    uint32_t slot = key % LEXICON_SLOTS, entry = (key - key % LEXICON_FLAGS) | meaning;
    if ((ss_lexicon[slot] ^ entry) >= LEXICON_FLAGS && ss_meaning(word)) slot = other_slot(slot, key);
    if (ss_meaning(word)) entry |= ss_lexicon[slot], ss_lexicon[slot] = 0;
    /* Whatever is pushed out moves to its other slot. The table is sparse, so this soon ends. */
    for (; entry; slot = other_slot(slot, entry)) {
        const uint32_t pushed = ss_lexicon[slot];
        ss_lexicon[slot] = entry;
        entry = pushed;
    }
}

void ss_add_words(const char *text, size_t length, unsigned meaning) {
    ss_word words[SS_WORDS_AT_ONCE];
    for (size_t offset = 0; offset < length;) {
        const size_t count = ss_words(text, length, &offset, words);
        for (const ss_word *word = words; word < words + count; word++)
            if (word->flags != SS_GLYPH) add(word, meaning);
    }
}
