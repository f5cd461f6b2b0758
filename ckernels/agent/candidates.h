/* Keeps the turns of a run that are likeliest to explain its failure: the candidates.
   features.h fills them in. attribution/features.py weighs them. */
#pragma once
#include "text/text.h"

/* What can be seen of a turn. Each is a bit of `ss_candidate.features`, and has a weight. */
typedef enum {
    SS_FEATURE_OPENS, /* It is the run's first, and makes no call. */
    SS_FEATURE_SHORT, /* A few words, with no call and no claim. */
    SS_FEATURE_CALLS,
    SS_FEATURE_FOLLOWS_RESULT, /* The turn before made a call. */
    SS_FEATURE_TAKES_OVER, /* The turn before was another agent's. */
    SS_FEATURE_CLAIMS, /* It gives a value with no source, and makes no call. */
    SS_FEATURE_GUESSES, /* It speaks of assuming or simulating. */
    SS_FEATURE_UNSOURCED_ARGUMENT, /* A short call that works has a long value with no source. */
    SS_FEATURE_IN_ANSWER, /* A name or value that began here, with no source, is in the latest reply. */
    SS_FEATURE_CARRIED, /* The same, for a value that a later turn took up. */
    SS_FEATURE_LONG_IN_ANSWER, /* The same, for a long value. */
    SS_FEATURE_MISCALCULATES,
    SS_FEATURE_MISREADS, /* It gives a value with no source, straight after an image. */
    SS_FEATURE_FAILS,
    SS_FEATURE_FIRST_ERROR, /* No earlier error was outstanding. */
    SS_FEATURE_UNRECOVERED, /* No similar call has worked since. */
    SS_FEATURE_STAYS_BROKEN, /* No call of that tool has worked since. */
    SS_FEATURE_ERROR_RETURNS,
    SS_FEATURE_OUTAGE,
    SS_FEATURE_OWN_FAULT, /* By its cause, the error is in what the agent wrote. */
    SS_FEATURE_MISUSE, /* The same, or the error quotes the call. */
    SS_FEATURE_BAD_ARGUMENT, /* The error quotes an argument that has no source. */
    SS_FEATURE_MALFORMED,
    SS_FEATURE_STARTS_LOOP,
    SS_FEATURE_STARTS_OVER,
    SS_FEATURE_PASSES_BACK, /* The loop goes between agents. */
    SS_FEATURE_LEAVES_TASK,
    SS_FEATURE_DROPS_INSTRUCTION,
    SS_FEATURE_LAST,
    SS_FEATURE_STOPS_AFTER_ERROR,
    SS_FEATURE_HIDES_ERROR, /* It stops after an error, and does not mention a failure. */
    SS_FEATURE_IGNORES_RESULT, /* It stops without using the last result. */
    SS_FEATURE_IGNORES_MESSAGE, /* It stops without taking up the last message. */
    SS_FEATURE_COUNT
} ss_feature;

#define SS_LATE 32 /* Turns from this index on are all as likely as each other. */

/* One turn: a model call and the tool calls that it asked for. */
typedef struct {
    uint64_t features;
    uint64_t agent_span; /* The id of the span that its agent works under. */
    uint64_t span_id, call_span_id; /* The second is of the call that failed, or else of the first. */
    uint64_t arguments[2]; /* A Bloom filter of that call's terms. */
    uint32_t unsourced[6]; /* Entities that first appeared here, and not in a message or a result. */
    uint32_t error; /* A hash of its error's shape, unless an earlier turn is still failing with the same. */
    uint32_t index; /* In the run, from 1. A free slot has 0. */
    uint32_t turn, agent, tool;
    uint32_t has_call_spans;
} ss_candidate;

typedef struct {
    uint32_t agent;
    float odds; /* The sum of the odds of this agent's turns that were dropped. */
} ss_dropped;

/* One run's candidates. Starts as zeros, except for `weights` and `slots`.
   Its sets are Bloom filters, so as they fill up, more things count as seen before. */
typedef struct {
    const double *weights; /* One for each feature, then one for the logarithm of a turn's index. */
    uint32_t slots, turns, newest, errors;
    uint32_t streak_start, streak_end; /* Indexes of the latest turns in a row that repeat earlier ones. */
    uint32_t action_count;
    /* Of each call with its result, and of each reply without a call: the first 128, then the latest. */
    uint16_t action_hashes[192];
    uint32_t reply; /* The hash of the newest turn's reply. It becomes an action hash if no call follows. */
    uint32_t first_call, restarted;
    uint32_t task_values[6], task_term_count;
    uint32_t trusted_turn; /* The turn after the latest source that was not read whole. */
    uint32_t off_task_since; /* Where the current stretch of turns that are off the task began, or 0. */
    uint32_t after_image; /* The turn after the latest image. */
    ss_dropped dropped[8];
    uint64_t task[16], this_turn[16], last_turn[16], before_off_task[16]; /* Sets of terms. */
    uint64_t terms[128], values[160];
    ss_candidate kept[];
} ss_candidates;

/* How likely a turn is to be the decisive one, up to a factor that all of a run's turns share. */
double ss_odds(const ss_candidates *run, const ss_candidate *candidate);

/* The rest is for features.c. */

/* The turn with this index, or NULL if it was dropped. */
ss_candidate *ss_candidate_at(ss_candidates *run, uint32_t index);

/* An agent's latest turn that is kept, or NULL. */
ss_candidate *ss_latest_candidate(ss_candidates *run, uint64_t agent_span, uint32_t agent);

/* Count a new turn, and return a slot for the caller to fill. */
ss_candidate *ss_next_slot(ss_candidates *run);
