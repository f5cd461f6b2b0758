/* Finds what attribution needs in a text: its entities (values and names), and sums that are wrong. */
#pragma once
#include "text/words.h"

#define SS_MAX_VALUES 128
#define SS_MAX_NAMES 48

/* An entity is a hash, with its kind in the low two bits. */
#define SS_KIND 3
#define SS_NAME 0 /* A capitalised word within a sentence. The hash is its stem. */
#define SS_SHORT_VALUE 1 /* A number, or a word with digits, of two or three characters. */
#define SS_LONG_VALUE 2
#define SS_DERIVED 3 /* The result of a sum that is right. */

/* Flags of a whole text. */
#define SS_MISCALCULATES 1
#define SS_HAS_MEDIUM 2
#define SS_MORE_VALUES 4 /* It has more values than were kept. */
#define SS_TELLS_OF_FORMAT 32
#define SS_GUESSES 64
#define SS_OPENS_READING 128 /* Of the words for commands, the first is one that reads. */
#define SS_OPENS_WRITING 256
#define SS_OPENS_SEARCHING 512
#define SS_COURTEOUS 1024
#define SS_MENTIONS_PENDING 2048 /* As a status. */
#define SS_MENTIONS_WATCHING 4096

/* The fields before `found` must start as zeros. */
typedef struct {
    uint32_t values, names, flags;
    uint32_t resume; /* The offset after the last number, which can be several words. */
    uint64_t taken[64]; /* A Bloom filter of `found`. */
    uint32_t found[176]; /* Distinct, in order of appearance. */
} ss_entities;

/* Add the entities in the next words of a text, whose meanings are known. `opening`: they are its first. */
void ss_find_entities(ss_entities *entities, const char *text, size_t length, const ss_batch *batch,
                      int opening);
