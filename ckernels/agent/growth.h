/* The stability kernel's view of token counts. See docs/kernels.md. */
#pragma once
#include <stdint.h>

#define SS_LONGEST_CYCLE 5

typedef struct {
    double ratio; /* The last turn's context against its baseline. Negative if unknown. */
    double first, context, added,
        usual; /* Tokens: the first and last context, the last and usual addition. */
    uint32_t accelerations; /* Turns in a row that added much more than the one before. */
    uint32_t repeats; /* Turns in a row whose sizes repeat a cycle exactly, in an agent whose sizes vary. */
    int64_t output; /* Of the last turn. */

    uint64_t sizes[5]; /* Newest first: a hash of each turn's addition and of the output that led to it. */
    uint32_t matches[5]; /* For each length of cycle, the turns in a row that fit it. */
    uint32_t unlike; /* Turns that fitted no cycle. */
    uint64_t added_classes; /* A bit for each half octave of size seen. */
} ss_growth;

/* Take in one turn's sizes, which are 0 if unknown. */
void ss_grow(ss_growth *growth, int64_t context, int64_t output);
