/* The stability kernel: what is measured of one agent. turns.h and calls.h feed it. See docs/kernels.md. */
#pragma once
#include "agent/drift.h"
#include "agent/growth.h"
#include "agent/novelty.h"

/* Step flags. The first six must equal those of dialects/step.py. */
enum {
    SS_LENGTH_LIMIT = 1,
    SS_COMPACTED = 2,
    SS_FOLLOW_UP = 4,
    SS_HANDOFF = 8,
    SS_CUT = 16,
    SS_CONTROL_FLOW = 64,
    SS_DELEGATES = 1 << 16, /* An agent worked under this tool call. */
    SS_INFERRED = 1 << 17, /* The call is known from a model's input, not from a span of its own. */
    SS_MERGED = 1 << 18, /* It adds content or tokens to the turn that was just counted. */
    SS_OVERLAPS = 1 << 19, /* The model call began before the last one ended, so it is no retry of it. */
    SS_COMPLAINT = 1 << 20, /* The user input reads as the error of a validator or a harness. */
    SS_POLLS = 1 << 21, /* Its outcome is pending, or the user named it as a polling tool. */
    SS_FAILED = 1 << 22,
    SS_RAN = 1 << 23, /* It failed, and may have done some work first. */
    SS_TIMED_OUT = 1 << 24,
    SS_OVERFLOWED = 1 << 25, /* It failed because the prompt was too long. */
    /* What the tool's name says that it does. */
    SS_TOOL_SEARCHES = 1 << 26,
    SS_TOOL_READS = 1 << 27,
    SS_TOOL_WRITES = 1 << 28,
    SS_TOOL_WATCHES = 1 << 29,
    SS_TOOL_IDLES = 1 << 30,
    SS_TOOL_NOTES = 1 << 30 /* Keeping notes is a way to idle. */
};

/* Stall signals: what a step can show. A step that shows none needs no closer look. */
enum {
    SS_FAILS = 1 << 0,
    SS_SHOWS_NEWS = 1 << 1, /* With SS_FAILS: its result is progress all the same. */
    SS_OTHER_WORDS = 1 << 2, /* With SS_FAILS: the error is not long, and no other had its words. */
    SS_SAME_CALL = 1 << 3, /* After any failure: the call was made before, or the model is retried. */
    SS_SAME_RESULT = 1 << 4, /* The same call has given this result before. */
    SS_MAY_WAIT = 1 << 5, /* With SS_SAME_RESULT: it looks like a poll of work in progress. */
    SS_CONFIRMS = 1 << 6, /* With SS_SAME_RESULT: the call only reads, says little, or tells of success. */
    SS_OLD_RESULT = 1 << 7, /* Whatever the arguments, the result or the error was seen before. */
    SS_FINDS_NOTHING = 1 << 8, /* Another guess finds nothing, or a repeated action gets a bare "OK". */
    SS_SAME_SIZES = 1 << 9, /* Without content, the token counts repeat exactly. */
    SS_OLD_REPLY = 1 << 10, /* After a turn without a call, the reply is empty or was said before. */
    SS_REPLY_REPEATS = 1 << 11, /* One long reply says the same few words over and over. */
    SS_REPLY_CUT_OFF = 1 << 12, /* At the length limit, and not as one part of a long answer. */
    SS_REFUSED = 1 << 13, /* The last reply made no call, and was answered with an error message. */
    SS_HANDED_BACK = 1 << 14, /* The work has been to another agent, and neither brought anything new. */
    SS_NESTED = 1 << 15, /* The agent takes up its own task, within a call that it is waiting for. */
    SS_PLEASANTRY = 1 << 16, /* Among agents, a short reply thanks or agrees, and adds little. */
    SS_NO_ROOM = 1 << 17, /* The context overflowed, or was compacted and stayed full. */
    SS_ACCELERATES = 1 << 18,
    SS_JUMPS = 1 << 19, /* The context has multiplied within the first few turns. */
    SS_OVER_BUDGET = 1 << 20,
    SS_ADRIFT = 1 << 21,
    SS_LOW_YIELD = 1 << 22,
    SS_FLAGGED = 1 << 23 /* The caller has set `state`, and so looks at every step. */
};

/* What could be seen. */
#define SS_SAW_TOKENS 1
#define SS_SAW_TOOLS 2
#define SS_SAW_CONTENT 4

typedef struct {
    int64_t token_budget, turn_budget; /* For one agent alone. */
    const ss_vector *policies;
    size_t policy_count;
    int use_decimation, use_drift;
} ss_rules;

/* What the agents of one run, or the branches of one tree, share. */
typedef struct {
    int64_t tokens, token_budget, turn_budget;
    uint32_t turns, handoffs;
    uint32_t advances; /* Steps that brought something new. */
    uint32_t
        pleasantries; /* Since the last call: replies that only thank or agree, less those that do not. */
    uint32_t term_count;
    uint64_t terms[32]; /* A Bloom filter of the terms in its latest replies. */
} ss_team;

/* A step's position in an agent's sequence. */
typedef struct {
    uint64_t span_id;
    int64_t tokens_before;
    uint32_t turn;
    uint32_t tool; /* The caller's number for it. 0 is the model. */
} ss_position;

/* How many steps of each kind have brought something new. */
typedef struct {
    uint32_t results; /* A result that was not seen before, or that could not be seen. */
    uint32_t changes; /* A new call that writes, and was accepted. */
    uint32_t rewrites; /* The same, of text that the agent has written before. */
    uint32_t messages; /* From the user, or news from another agent. */
    uint32_t replies;
} ss_progress;

/* Counts the bytes that a group of agents holds. */
typedef struct {
    int64_t bytes;
} ss_meter;

/* Starts as zeros, except for the three pointers. storage.h copies and releases it. */
typedef struct {
    const ss_rules *rules;
    ss_team *team;
    ss_meter *meter;
    int64_t bytes; /* Its part of the meter's count. */

    /* Set by the caller. While `state` is 0, progress makes `energy` fade. */
    double energy;
    int state;
    int resumed; /* Another agent has taken a turn since this one did. Progress clears it. */
    int nested; /* Its next turn shows SS_NESTED. */

    /* Measurements, as of the last step. A negative score is unknown. */
    int64_t turns, input, output;
    uint32_t round; /* Counts turns, and calls that repeat one after another within a turn. */
    ss_progress progress;
    double growth_ratio, drift, redundancy;
    unsigned saw;
    int adrift; /* As in ss_topic. */
    ss_growth growth;
    uint64_t call, exchange; /* Hashes of the last call, and of it with its result. 0 for a model call. */
    double pause_seconds, idle_seconds; /* Since the call before: to the last one's end, and to its start. */
    double longer_pause_seconds; /* Of the last two calls, as one of them may be a sleep. */
    uint32_t reply_words; /* The most there can be, if the reply is unknown. */
    double yield_now, best_yield; /* The running share of a turn's words that are new. */
    uint32_t low_turns; /* In a row, with a yield far below the best. */
    uint32_t falls; /* A bit for each of the last turns: whether its yield fell. */
    ss_position here, source; /* The last step, and the step that added to the last turn's context. */
    ss_position rise_began, drift_began, decline_began;

    uint32_t turn_calls, last_turn_calls;
    uint32_t blind_calls; /* This turn's calls that have no result. The next turn's input may show them. */
    uint32_t handoff; /* Which of the team's handoffs was its last, or 0 if it has made another call since. */
    uint8_t turn_failed;

    /* Working state. */
    ss_memory memory;
    ss_topic topic;
    ss_position last_call_position, recent_turns[6];
    ss_progress before_calls; /* As the last turn's calls began. */
    double turn_words, turn_new_words;
    double last_call_at;
    double full; /* The context after a compaction that made no room, or 0. */
    uint64_t last_result, last_message;
    uint64_t silence; /* The hash of what a command returns when it has nothing to say. */
    uint64_t named[2][16]; /* Bloom filters of the terms of the last user message, and of the last result. */
    uint32_t compactions, growing_turns, overflows, last_overflow;
    uint32_t team_advances; /* `team->advances` when it last looked. */
    uint32_t stale_steps; /* Since the last progress. */
    uint8_t listed; /* Searches in a row for things that a message or a result named. */
    uint8_t has_output, has_news, was_compacted, shrank, is_summary; /* Of this turn. */
    uint8_t has_failed; /* In any call so far. */
    uint8_t paused, waits, wrote; /* Of the last call. */
    uint8_t like_before; /* Digits aside, the last call was made before. */
} ss_agent;

/* The rest is for turns.c, messages.c and calls.c. */

/* Count a step that brought something new, in one of the fields of `agent->progress`. */
void ss_advance(ss_agent *agent, uint32_t *count);

/* Score a text against the agent's memory, and count it towards the turn's yield. */
ss_novelty ss_read(ss_agent *agent, const ss_digest *text, uint32_t channel);

/* A step's signals, with those that hold at every step. */
unsigned ss_signals(const ss_agent *agent, unsigned signals);
