/* What stability.c, turns.c, messages.c and calls.c share. Private to the C files. */
#pragma once
#include <stdbool.h>

#include "hash_inline.h"
#include "agent/stability.h"

/* Channels of the memory. */
enum {
    USER_INPUT,
    PAGE,
    OUTPUT,
    ARGUMENTS,
    RESULT,
    CALL,
    CALL_SHAPE,
    PAIR,
    PAIR_SHAPE,
    REPORT,
    TERM,
    CHANNELS
};
enum { SHORT_WORDS = 24, SIZEABLE_WORDS = 40 };

static const double STALE = 0.15; /* Novelty below this is nothing new. */

SS_INLINE bool has_seen_text(const ss_agent *agent) { return agent->memory.slots; }
SS_INLINE bool remembers(const ss_agent *agent) {
    return has_seen_text(agent) && agent->rules->use_decimation;
}
SS_INLINE bool follows_topic(const ss_agent *agent) {
    return has_seen_text(agent) && agent->rules->use_drift;
}
SS_INLINE int64_t tokens_of(const ss_agent *agent) { return agent->input + agent->output; }

/* Note a hash, and return how often it was seen before. */
SS_INLINE unsigned count_seen(ss_agent *agent, unsigned channel, uint64_t hash) {
    return ss_count(&agent->memory, mix(hash, channel));
}

/* Add a term to a Bloom filter of `size` words, and return whether it was there. */
SS_INLINE bool add_term(uint64_t *filter, size_t size, uint32_t term) {
    uint64_t *word = filter + term / 64 % size, bit = (uint64_t)1 << term % 64;
    const bool was_there = *word & bit;
    *word |= bit;
    return was_there;
}

/* An agent that looks up, one by one, what the user or the last result named is working through a list. */
enum { NAMED_BY_USER, NAMED_BY_RESULT, NAMED_WORDS = sizeof(((ss_agent *)0)->named[0]) / sizeof(uint64_t) };

SS_INLINE void note_names(ss_agent *agent, const ss_digest *text, unsigned source) {
    memset(agent->named[source], 0, sizeof agent->named[source]);
    for (unsigned i = 0; i < text->term_count; i++)
        add_term(agent->named[source], NAMED_WORDS, text->hashes[i]);
    agent->listed = 0;
}

SS_INLINE bool is_named(const ss_agent *agent, uint32_t term) {
    const unsigned word = term / 64 % NAMED_WORDS;
    return (agent->named[NAMED_BY_USER][word] | agent->named[NAMED_BY_RESULT][word]) >> term % 64 & 1;
}
