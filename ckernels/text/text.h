/* Reduces a text to a digest, which is all that the three kernels see of it. See docs/kernels.md. */
#pragma once
#include "text/entities.h"
#include "text/lexicon.h"

#define SS_MAX_SHINGLES 256
#define SS_MAX_TERMS 127
#define SS_WENT_WELL 1 /* In `meaning`, in place of SS_COMMON: its first or last words tell of success. */

/* Stored digests use this layout. Only the hashes in use are kept. */
typedef struct {
    uint64_t exact; /* Of the bytes, but for a remark on a command. */
    uint64_t masked; /* The same for texts that differ only in ids and times. */
    uint64_t shape; /* The same for texts that differ only in words with digits. */
    uint32_t words;
    uint16_t shingle_count;
    uint8_t term_count;
    uint8_t meaning; /* The lexicon's flags for its opening words. */
    uint16_t entity_count;
    uint16_t entity_flags;
    uint32_t
        hashes[559]; /* Distinct terms in order of appearance, a sample of its shingles, then its entities. */
} ss_digest;

/* Fill `digest`, and return how many of its bytes are in use. */
size_t ss_make_digest(const char *text, size_t length, ss_digest *digest);

/* Copy a stored digest into place. Returns 0, and gives that of an empty text, if it is not one. */
int ss_load_digest(const char *stored, size_t length, ss_digest *digest);

uint64_t ss_hash(const char *bytes, size_t length);
