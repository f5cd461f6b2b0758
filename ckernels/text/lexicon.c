#include "text/lexicon.h"

#include "dispatch_inline.h"
#include "text/batch_inline.h"

/* A cuckoo table: a word is in one of two slots, which holds its key's top 16 bits and then its flags. */
enum { SLOTS = 1 << 12, FLAGS = 1 << 16 };
static uint32_t lexicon[SLOTS];

/* A word of two glyphs is known by its stem, which covers both. */
SS_INLINE uint32_t key_of(Word word) { return word.flags & SS_GLYPH ? word.stem : word.hash; }

SS_INLINE uint32_t other_slot(uint32_t slot, uint32_t key) { return (slot ^ key / FLAGS) % SLOTS; }

SS_INLINE uint32_t meaning_of(uint32_t key) {
    const uint32_t slot = key % SLOTS, tag = key - key % FLAGS;
    const uint32_t first = lexicon[slot] ^ tag, second = lexicon[other_slot(slot, key)] ^ tag;
    return (first & -(uint32_t)(first < FLAGS)) | (second & -(uint32_t)(second < FLAGS));
}

static void add(uint32_t key, unsigned meaning) {
    uint32_t slot = key % SLOTS, entry = (key - key % FLAGS) | meaning;
    if ((lexicon[slot] ^ entry) >= FLAGS && meaning_of(key)) slot = other_slot(slot, key);
    if (meaning_of(key)) entry |= lexicon[slot], lexicon[slot] = 0;
    /* Whatever is pushed out moves to its other slot. The table is sparse, so this soon ends. */
    for (; entry; slot = other_slot(slot, entry)) {
        const uint32_t pushed = lexicon[slot];
        lexicon[slot] = entry;
        entry = pushed;
    }
}

void ss_add_words(const char *text, size_t length, unsigned meaning) {
    ss_batch batch;
    for (size_t offset = 0; offset < length;) {
        ss_read_batch(text, length, &offset, &batch);
        for (size_t i = 0; i < batch.count; i++)
            if (word_at(&batch, i).flags != SS_GLYPH) add(key_of(word_at(&batch, i)), meaning);
    }
}

SS_INLINE void look_up_body(ss_batch *restrict batch) {
    const size_t count = whole_groups(batch->count);
    uint32_t some = 0;
    for (size_t i = 0; i < count; i++) {
        batch->traits[SS_BEFORE + i] |= MEANS(meaning_of(key_of(word_at(batch, i))));
        some |= batch->traits[SS_BEFORE + i];
    }
    batch->some_traits = some;
}
ON_EACH_PATH(void, look_up, (ss_batch *restrict batch), (batch))

void ss_look_up(ss_batch *batch) { look_up(batch); }
