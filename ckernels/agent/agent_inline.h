/* What stability.c, turns.c and calls.c share. Private to the C files. */
#pragma once
#include <stdbool.h>

#include "hash_inline.h"
#include "agent/stability.h"

/* Channels of the memory. */
enum { USER_INPUT, PAGE, OUTPUT, ARGUMENTS, RESULT, CALL, CALL_SHAPE, PAIR, PAIR_SHAPE, TERM, CHANNELS };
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
