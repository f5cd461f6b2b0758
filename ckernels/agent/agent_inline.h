/* What stability.c, turns.c and calls.c share. Private to the C files. */
#pragma once
#include <stdbool.h>

#include "hash_inline.h"
#include "agent/stability.h"

enum { USER_INPUT, OUTPUT, ARGUMENTS, RESULT, CALL, PAIR, SHAPE, TERM }; /* Channels of the memory. */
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
SS_INLINE double clamp(double value) { return value < 0 ? 0 : value > 1 ? 1 : value; }

/* Note a hash, and return how often it was seen before. */
SS_INLINE unsigned count_seen(ss_agent *agent, unsigned channel, uint64_t hash) {
    return ss_count(&agent->memory, mix(hash, channel));
}

/* How much a text with this novelty counts as progress. */
SS_INLINE double progress_of(const ss_digest *text, double novelty) {
    return clamp((double)text->words / SIZEABLE_WORDS) * clamp(4 * novelty - 2.6);
}
