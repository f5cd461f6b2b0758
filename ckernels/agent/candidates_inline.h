/* What candidates.c, features.c and provenance.c share. Private to the C files. */
#pragma once
#include <stdbool.h>

#include "agent/candidates.h"
#include "hash_inline.h"

#define BIT(feature) ((uint64_t)1 << SS_FEATURE_##feature)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define HAS(set, hash) has(set, COUNT(set), hash)
#define ADD(set, hash) add(set, COUNT(set), hash)
#define EACH_CANDIDATE(candidate)                                                                     \
    for (ss_candidate *candidate = run->kept; candidate < run->kept + SS_MIN(run->turns, run->slots); \
         candidate++)

enum { SMALL_SET = COUNT(((ss_candidates *)0)->task) };

/* Features that hold only while a turn is the last, has made no call, or is quoted in the answer. */
#define WHILE_LAST \
    (BIT(LAST) | BIT(STOPS_AFTER_ERROR) | BIT(HIDES_ERROR) | BIT(IGNORES_RESULT) | BIT(IGNORES_MESSAGE))
#define WITHOUT_CALL (BIT(OPENS) | BIT(SHORT) | BIT(CLAIMS) | (WHILE_LAST & ~BIT(LAST)))
#define WHILE_IN_ANSWER (BIT(IN_ANSWER) | BIT(CARRIED) | BIT(LONG_IN_ANSWER))

/* A Bloom filter with two bits in one word. It ignores an entity's kind. */
SS_INLINE uint64_t bits_of(uint32_t hash) {
    return (uint64_t)1 << (hash >> 2) % 64 | (uint64_t)1 << (hash >> 8) % 64;
}
SS_INLINE size_t word_of(uint32_t hash, size_t size) { return (hash >> 14) * size >> 18; }
SS_INLINE bool has(const uint64_t *set, size_t size, uint32_t hash) {
    return !(bits_of(hash) & ~set[word_of(hash, size)]);
}
SS_INLINE bool add(uint64_t *set, size_t size, uint32_t hash) {
    const bool fresh = !has(set, size, hash);
    set[word_of(hash, size)] |= bits_of(hash);
    return fresh;
}

static inline bool holds(const uint32_t *hashes, unsigned count, uint32_t hash) {
    for (unsigned i = 0; i < count; i++)
        if (hashes[i] == hash) return true;
    return false;
}

static inline const uint32_t *entities_of(const ss_digest *text) {
    return text->hashes + text->term_count + text->shingle_count;
}
