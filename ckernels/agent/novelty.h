/* The decimation kernel's measure: how much of a text an agent has seen before. See docs/kernels.md. */
#pragma once
#include "text/text.h"

/* How often each recent hash was seen, from 0 to 4. When full it forgets, and so errs towards "new".
 *
 * A hash always goes to the same one of 4,096 buckets. While few are in use, only those are stored, in a hash
 * table. So a memory gives the same answers at every size. It starts as zeros. storage.c frees `buckets`. */
typedef struct {
    uint64_t *buckets; /* In a hash table, each slot's bucket number plus one follows these, in 16 bits. */
    uint32_t slots, used;
} ss_memory;

typedef struct {
    double novelty; /* The share of its shingles that were not seen before. Negative if it has none. */
    double weighted; /* The same with TF-IDF weights, which leave out what nearly every text has. */
} ss_novelty;

/* Make room for this many more hashes, before they are noted. Returns 0 if there is no memory for that. */
int ss_reserve(ss_memory *memory, size_t hashes);

size_t ss_memory_bytes(const ss_memory *memory);

/* Note one hash, and return how often it was seen before. */
unsigned ss_count(ss_memory *memory, uint64_t hash);

/* Score a text against earlier ones of the same `channel`, and remember it. */
ss_novelty ss_recall(ss_memory *memory, const ss_digest *text, uint32_t channel);
