/* Each piece of the input, up to a zero byte, is a step: a byte of choices, then the text of all its fields.
   The texts go through the digest, and so through the entities kernel. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "agent/features.h"
#include "words.h"

enum { SLOTS = 6 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static double weights[SS_FEATURE_COUNT + 1];
    if (!weights[0]) add_words();
    for (unsigned i = 0; i <= SS_FEATURE_COUNT; i++) weights[i] = i % 3 - 0.5;
    ss_candidates *run = calloc(1, sizeof *run + SLOTS * sizeof *run->kept);
    run->weights = weights;
    run->slots = SLOTS;

    for (size_t at = 0, turn = 1; at < size;) {
        const unsigned choices = data[at++];
        const uint8_t *end = memchr(data + at, 0, size - at);
        const size_t length = (end ? (size_t)(end - data) : size) - at;
        char *text = memcpy(malloc(length), data + at, length); /* Its own block, so that overruns show. */
        at += length + 1;

        ss_digest digest;
        const size_t used = choices & 128 ? length : ss_make_digest(text, length, &digest);
        const char *stored = choices & 128 ? text : (const char *)&digest;
        const size_t error = choices & 2 ? used : 0, first = choices & 4 ? used : 0,
                     last = choices & 8 ? used : 0;
        const unsigned agent = choices >> 4 & 1, flags = choices >> 5 & 3;
        ss_observe_prompt(run, stored, error);
        const int slot = choices & 1
                             ? ss_observe_call(run, at, 1, agent, (uint32_t)turn, length % 3, flags,
                                               choices & 2, stored, error, stored, first, stored, last)
                             : (int)ss_observe_turn(run, at, 1, agent, (uint32_t)++turn, flags, choices & 2,
                                                    stored, first, stored, last);
        if (slot < -1 || slot >= SLOTS || (slot >= 0 && !isfinite(ss_odds(run, run->kept + slot)))) abort();
        free(text);
    }
    free(run);
    return 0;
}
