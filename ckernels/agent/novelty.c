#include "agent/novelty.h"

#include <stdbool.h>
#include <stdlib.h>

#include "dispatch_inline.h"
#include "hash_inline.h"

/* A bucket is four 16-bit entries, newest lowest: a 14-bit fingerprint, then the count less one. */
enum { BUCKETS = 4096, FIRST_SLOTS = 64, MAX_COUNT = 4, ENOUGH_SHINGLES = 32 };
#define EACH_ENTRY(value) (0x0001000100010001u * (value))

/* Inverse document frequency, by the number of earlier texts that held a shingle. */
static const double RARITY[MAX_COUNT + 1] = {1, 1, 1, 0.5, 0};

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

/* A hash's bucket is in the low bits of this, and its fingerprint in the top ones. */
SS_INLINE uint64_t spread_of(uint64_t hash) { return mix(hash, 9); }

SS_INLINE uint32_t fingerprint_of(uint32_t top) { return SS_MAX(top >> 16 & 0xfffc, 4); }

/* An entry differs from its own fingerprint by its count less one, and from any other by more. */
SS_INLINE uint32_t times_seen(uint32_t newer, uint32_t older, uint32_t fingerprint) {
    const uint32_t in_newer = SS_MIN((newer & 0xffff) ^ fingerprint, newer >> 16 ^ fingerprint);
    const uint32_t in_older = SS_MIN((older & 0xffff) ^ fingerprint, older >> 16 ^ fingerprint);
    const uint32_t nearest = SS_MIN(in_newer, in_older);
    return (nearest + 1) & -(uint32_t)(nearest < MAX_COUNT);
}

SS_INLINE uint32_t entry_of(uint32_t fingerprint, uint32_t seen) {
    return fingerprint | SS_MIN(seen, MAX_COUNT - 1u);
}

/* Put an entry first, in place of the one with its fingerprint or, failing that, of the oldest. */
SS_INLINE void note(uint64_t *bucket, uint64_t entry) {
    const uint64_t held = *bucket, differs = (held ^ EACH_ENTRY(entry)) & EACH_ENTRY(0xfffc);
    /* The lowest set bit is the top bit of the entry that matches. */
    const uint64_t found = (differs - EACH_ENTRY(1)) & ~differs & EACH_ENTRY(0x8000);
    const uint64_t moved = found ^ (found - 1);
    *bucket = (held & ~moved) | (held << 16 & moved) | entry;
}

unsigned ss_count(ss_memory *memory, uint64_t hash) {
    const uint64_t spread = spread_of(hash);
    uint64_t *bucket = bucket_at(memory, spread % BUCKETS);
    const uint32_t fingerprint = fingerprint_of((uint32_t)(spread >> 32));
    const uint32_t seen = times_seen((uint32_t)*bucket, (uint32_t)(*bucket >> 32), fingerprint);
    note(bucket, entry_of(fingerprint, seen));
    return seen;
}

/* How many of a text's shingles were seen how often. The low ones are in the first quarter of their range. */
typedef struct {
    uint32_t unseen, thrice, often, low, low_unseen;
} Tally;

/* All are looked up before any is noted: a text that repeats itself is still new. */
SS_INLINE Tally recall_body(ss_memory *restrict memory, const uint32_t *shingles, uint32_t count,
                            uint32_t channel) {
    uint64_t *buckets[SS_MAX_SHINGLES];
    uint32_t tops[SS_MAX_SHINGLES], newer[SS_MAX_SHINGLES], older[SS_MAX_SHINGLES], entries[SS_MAX_SHINGLES];
    for (size_t i = 0; i < count; i++) {
        const uint64_t spread = spread_of((uint64_t)channel << 32 | shingles[i]);
        const uint64_t held = *(buckets[i] = bucket_at(memory, spread % BUCKETS));
        tops[i] = (uint32_t)(spread >> 32), newer[i] = (uint32_t)held, older[i] = (uint32_t)(held >> 32);
    }
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) highest = SS_MAX(highest, shingles[i]);
    Tally tally = {0};
    for (size_t i = 0; i < count; i++) {
        const uint32_t fingerprint = fingerprint_of(tops[i]),
                       seen = times_seen(newer[i], older[i], fingerprint);
        const uint32_t low = shingles[i] <= highest / 4, unseen = seen == 0;
        entries[i] = entry_of(fingerprint, seen);
        tally.unseen += unseen;
        tally.thrice += seen == 3;
        tally.often += seen == MAX_COUNT;
        tally.low += low;
        tally.low_unseen += low * unseen;
    }
    for (size_t i = 0; i < count; i++) note(buckets[i], entries[i]);
    return tally;
}
ON_EACH_PATH(Tally, recall,
             (ss_memory *restrict memory, const uint32_t *shingles, uint32_t count, uint32_t channel),
             (memory, shingles, count, channel))

ss_novelty ss_recall(ss_memory *memory, const ss_digest *text, uint32_t channel) {
    const unsigned count = text->shingle_count;
    if (!count) return (ss_novelty){-1, -1};
    const Tally tally = recall(memory, text->hashes + text->term_count, count, channel);
    const double weight = count - tally.thrice * (1 - RARITY[3]) - tally.often * (1 - RARITY[MAX_COUNT]);
    const ss_novelty found = {(double)tally.unseen / count, tally.unseen ? tally.unseen / weight : 0};
    /* A longer text that held this one was sampled more thinly, and only its lowest shingles were kept. */
    const bool was_held = tally.low >= ENOUGH_SHINGLES && !tally.low_unseen && found.novelty > 0.25;
    return was_held ? (ss_novelty){0, 0} : found;
}
