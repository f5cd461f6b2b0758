#include "agent/growth.h"

#include <stdbool.h>
#include <stdlib.h>

#include "hash_inline.h"

static const double MEMORY = 0.75; /* How much of the usual addition each turn keeps. */
static const double ACCELERATION = 1.5, OUTLIER = 4;
enum { LEAST_TELLING_SIZE = 40, VARIED_TURNS = SS_LONGEST_CYCLE + 2, VARIED_CLASSES = 3 };

static uint64_t size_class(int64_t tokens) {
    const uint64_t size = (uint64_t)SS_MAX(llabs(tokens), 2);
    const int octave = 63 - __builtin_clzll(size);
    return 1ull << ((uint64_t)(2 * octave) + (size >> (octave - 1) & 1)) % 64;
}

/* Equal sizes hint at equal texts, but only if they are not tiny and this agent's sizes have varied. */
static void watch_sizes(ss_growth *growth, int64_t added) {
    const uint64_t size = mix((uint64_t)added, (uint64_t)growth->output);
    uint32_t longest = 0;
    for (int lag = SS_LONGEST_CYCLE - 1; lag >= 0; lag--) {
        growth->matches[lag] = growth->sizes[lag] == size ? growth->matches[lag] + 1 : 0;
        growth->sizes[lag] = lag ? growth->sizes[lag - 1] : size;
        longest = SS_MAX(longest, growth->matches[lag]);
    }
    growth->added_classes |= size_class(added);
    growth->unlike += !longest;
    const bool varied =
        growth->unlike >= VARIED_TURNS && __builtin_popcountll(growth->added_classes) >= VARIED_CLASSES;
    const bool telling = varied && SS_MAX(added, growth->output) >= LEAST_TELLING_SIZE;
    growth->repeats = telling ? longest : 0;
}

void ss_grow(ss_growth *growth, int64_t tokens, int64_t output) {
    const double context = (double)tokens;
    growth->ratio = -1;
    growth->repeats = 0;
    if (tokens > 0 && growth->context > 0) {
        growth->ratio = context / (growth->context + growth->usual);
        if (growth->output) watch_sizes(growth, tokens - (int64_t)growth->context);
        /* A context that shrinks was compacted, and the baseline starts again from there. */
        const double added = SS_MAX(context - growth->context, 0);
        const bool faster = growth->added > 0 && added >= ACCELERATION * growth->added;
        growth->accelerations = faster ? growth->accelerations + 1 : 0;
        /* One large read must not raise the baseline for long. */
        const double typical = SS_MIN(added, OUTLIER * growth->usual);
        growth->usual = growth->usual >= 1 ? MEMORY * growth->usual + (1 - MEMORY) * typical : added;
        growth->added = added;
    }
    if (tokens > 0) growth->context = context;
    if (growth->first == 0) growth->first = context;
    growth->output = output;
}
