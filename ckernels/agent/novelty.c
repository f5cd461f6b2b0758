#include "agent/novelty.h"

#include <stdlib.h>

#include "hash_inline.h"

/* A bucket is four 16-bit entries, newest lowest: a 14-bit fingerprint, then the count less one. */
enum { BUCKETS = 4096, FIRST_SLOTS = 64, MAX_COUNT = 4, ENOUGH_SHINGLES = 32 };
#define EACH_ENTRY(value) (0x0001000100010001u * (value))

/* Inverse document frequency, by the number of earlier texts that held a shingle. */
static const double RARITY[MAX_COUNT + 1] = {1, 1, 1, 0.5, 0};

typedef struct {
    uint64_t *bucket;
    uint64_t fingerprint;
} Key;

size_t ss_memory_bytes(const ss_memory *memory) {
    return memory->slots * (sizeof(uint64_t) + (memory->slots < BUCKETS) * sizeof(uint16_t));
}

SS_INLINE uint16_t *numbers_of(const ss_memory *memory) {
    return (uint16_t *)(memory->buckets + memory->slots);
}

/* Where a bucket is stored. In a hash table it takes a free slot if it has none. */
SS_INLINE uint64_t *bucket_at(ss_memory *memory, unsigned number) {
    if (memory->slots == BUCKETS) return memory->buckets + number;
    uint16_t *numbers = numbers_of(memory);
    unsigned slot = number & (memory->slots - 1);
    while (numbers[slot] && numbers[slot] != number + 1) slot = (slot + 1) & (memory->slots - 1);
    memory->used += !numbers[slot];
    numbers[slot] = (uint16_t)(number + 1);
    return memory->buckets + slot;
}

int ss_reserve(ss_memory *memory, size_t hashes) {
    ss_memory grown = {.slots = SS_MAX(memory->slots, FIRST_SLOTS)};
    while (grown.slots < BUCKETS && 4 * (memory->used + hashes) > 3 * grown.slots) grown.slots *= 4;
    if (grown.slots == memory->slots) return 1;
    if (!(grown.buckets = calloc(1, ss_memory_bytes(&grown)))) return 0;
    for (unsigned slot = 0; slot < memory->slots; slot++) {
        const unsigned number = numbers_of(memory)[slot];
        if (number) *bucket_at(&grown, number - 1) = memory->buckets[slot];
    }
    free(memory->buckets);
    *memory = grown;
    return 1;
}

SS_INLINE Key key_of(ss_memory *memory, uint64_t hash) {
    const uint64_t spread = mix(hash, 9), fingerprint = spread >> 48 & 0xfffc;
    return (Key){bucket_at(memory, spread % BUCKETS), fingerprint ? fingerprint : 4};
}

/* The lowest set bit is the top bit of the key's entry, if it has one. */
SS_INLINE uint64_t find(Key key) {
    const uint64_t differs = (*key.bucket & EACH_ENTRY(0xfffc)) ^ EACH_ENTRY(key.fingerprint);
    return (differs - EACH_ENTRY(1)) & ~differs & EACH_ENTRY(0x8000);
}

/* Where the key's entry is or, failing that, the oldest. */
SS_INLINE unsigned shift_of(uint64_t found) { return (unsigned)__builtin_ctzll(found | 1ull << 63) - 15; }

SS_INLINE unsigned times_seen(Key key) {
    const uint64_t found = find(key);
    return (unsigned)((*key.bucket >> shift_of(found) & 3) + 1) * (found != 0);
}

SS_INLINE void note(Key key, unsigned seen) {
    const uint64_t newer = (1ull << shift_of(find(key))) - 1, bucket = *key.bucket;
    *key.bucket =
        (bucket & ~newer << 16) | (bucket & newer) << 16 | key.fingerprint | SS_MIN(seen, MAX_COUNT - 1u);
}

unsigned ss_count(ss_memory *memory, uint64_t hash) {
    const Key key = key_of(memory, hash);
    const unsigned seen = times_seen(key);
    note(key, seen);
    return seen;
}

ss_novelty ss_recall(ss_memory *memory, const ss_digest *text, uint32_t channel) {
    const uint32_t *shingles = text->hashes + text->term_count;
    const unsigned count = text->shingle_count;
    if (!count) return (ss_novelty){-1, -1};

    /* All are looked up before any is noted: a text that repeats itself is still new. */
    Key keys[SS_MAX_SHINGLES];
    uint8_t seen[SS_MAX_SHINGLES];
    uint32_t highest = 0;
    for (unsigned i = 0; i < count; i++) {
        keys[i] = key_of(memory, (uint64_t)channel << 32 | shingles[i]);
        seen[i] = (uint8_t)times_seen(keys[i]);
        highest = SS_MAX(highest, shingles[i]);
    }
    for (unsigned i = 0; i < count; i++) note(keys[i], seen[i]);

    unsigned unseen = 0, low = 0, low_unseen = 0, often = 0, thrice = 0;
    for (unsigned i = 0; i < count; i++) {
        unseen += !seen[i];
        thrice += seen[i] == 3;
        often += seen[i] == MAX_COUNT;
        low += shingles[i] <= highest / 4;
        low_unseen += (shingles[i] <= highest / 4) & !seen[i];
    }
    const double weight = count - thrice * (1 - RARITY[3]) - often * (1 - RARITY[MAX_COUNT]);
    ss_novelty found = {(double)unseen / count, unseen ? unseen / weight : 0};
    /* A longer text that held this one was sampled more thinly, and only its lowest shingles were kept. */
    if (low >= ENOUGH_SHINGLES && !low_unseen && found.novelty > 0.25) found = (ss_novelty){0, 0};
    return found;
}
