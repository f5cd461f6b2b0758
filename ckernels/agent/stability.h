/* The stability kernel: what is measured of one agent. turns.h and calls.h feed it. See docs/kernels.md. */
#pragma once
#include "agent/drift.h"
#include "agent/growth.h"
#include "agent/novelty.h"

/* Step flags. Those under 256 must equal those of dialects/step.py. */
#define SS_LENGTH_LIMIT 1
#define SS_COMPACTED 2
#define SS_FOLLOW_UP 4
#define SS_HANDOFF 8
#define SS_CUT 16
#define SS_CONTROL_FLOW 64
#define SS_DELEGATES 65536 /* An agent worked under this tool call. */
#define SS_INFERRED 131072 /* The call is known from a model's input, not from a span of its own. */
#define SS_MERGED 262144 /* It adds content or tokens to the turn that was just counted. */
#define SS_OVERLAPS 524288 /* The model call began before the last one ended, so it is no retry of it. */
#define SS_FAILED 1048576
#define SS_RAN 2097152 /* It failed, and may have done some work first. */
#define SS_TIMED_OUT 536870912
#define SS_OVERFLOWED 4194304 /* It failed because the prompt was too long. */
#define SS_COMPLAINT 268435456 /* The user input reads as the error of a validator or a harness. */
#define SS_POLLS 8388608 /* Its outcome is pending, or the user named it as a polling tool. */
#define SS_TOOL_READS 16777216 /* This and the next three are what the tool's name says that it does. */
#define SS_TOOL_SEARCHES 1073741824
#define SS_TOOL_WRITES 33554432
#define SS_TOOL_WATCHES 67108864
#define SS_TOOL_IDLES 134217728

/* Stall signals: what a step can show. A step that shows none needs no closer look. */
#define SS_FAILS 1
#define SS_SAME_CALL 2 /* The call was made before, or the model call follows one that failed. */
#define SS_SAME_RESULT 4 /* The same call has given this result before. */
#define SS_OLD_RESULT 8 /* The call brought a sizeable result that was all seen before. */
#define SS_MAY_WAIT 16 /* With SS_SAME_RESULT: it looks like a poll of work in progress. */
#define SS_CONFIRMS 32 /* With SS_SAME_RESULT: the call only reads, or its result tells of success. */
#define SS_HANDED_BACK 64 /* The work has been to another agent, and neither has brought anything new. */
#define SS_OLD_REPLY 128 /* After a turn without a call, the reply is empty or was said before. */
#define SS_REPLY_CUT_OFF 256 /* At the length limit, and not as one part of a long answer. */
#define SS_REPLY_REPEATS 512 /* One long reply says the same few words over and over. */
#define SS_SAME_SIZES 1024 /* Without content, the token counts repeat exactly. */
#define SS_NO_ROOM 2048 /* The context overflowed, or was compacted and stayed full. */
#define SS_ACCELERATES 4096
#define SS_JUMPS 8192 /* The context has at least doubled within the first few turns. */
#define SS_OVER_BUDGET 16384
#define SS_ADRIFT 32768
#define SS_LOW_YIELD 65536
#define SS_REFUSED 262144 /* The last reply was answered with an error message, and made no call. */
#define SS_FINDS_NOTHING 524288 /* A search was reworded, and is empty again. */
#define SS_SHOWS_NEWS 1048576 /* With SS_FAILS: its result is progress all the same. */
#define SS_OTHER_WORDS 2097152 /* With SS_FAILS: the error is short, and no other had its words. */
#define SS_PLEASANTRY 4194304 /* After another agent, a short reply thanks or agrees, and adds little. */
#define SS_NESTED 8388608
#define SS_FLAGGED 131072 /* The caller has set `state`, and so looks at every step. */

/* What could be seen. */
#define SS_SAW_TOKENS 1
#define SS_SAW_TOOLS 2
#define SS_SAW_CONTENT 4

typedef struct {
    int64_t token_budget; /* For one agent alone. */
    const ss_vector *policies;
    size_t policy_count;
    int use_decimation, use_drift;
} ss_rules;

/* What the agents of one run, or the branches of one tree, share. */
typedef struct {
    int64_t tokens, token_budget;
    uint32_t advances; /* Steps that brought something new. */
    uint32_t handoffs, turns;
    uint32_t pleasantries; /* Replies in a row that only thank or agree. */
    uint64_t terms[32]; /* A Bloom filter of those in its recent replies. */
    uint32_t term_count;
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
    int nested; /* Its next turn takes up its own task, within a call that it is waiting for. */

    /* Measurements, as of the last step. A negative score is unknown. */
    int64_t turns, input, output;
    uint32_t round; /* Counts turns, and calls that repeat one after another within a turn. */
    ss_progress progress;
    double growth_ratio, drift, redundancy;
    unsigned saw;
    int adrift; /* As in ss_topic. */
    ss_growth growth;
    uint64_t call, outcome; /* Hashes of the last call, and of it with its result. 0 for a model call. */
    double pause_seconds, idle_seconds; /* Since the call before: to the last one's end, and to its start. */
    double longer_pause_seconds; /* Of the last two calls, as one of them may be a sleep. */
    uint32_t overflows; /* Signals of SS_NO_ROOM that came close together. */
    uint32_t reply_words; /* The most there can be, if the reply is unknown. */
    double yield_now, best_yield; /* The running share of a turn's words that are new. */
    uint32_t low_turns; /* In a row, with a yield far below the best. */
    uint32_t falls; /* A bit for each of the last turns: whether its yield fell. */
    ss_position here, source; /* The last step, and the step that added to the last turn's context. */
    ss_position rise_began, drift_began, decline_began;

    /* Working state. */
    ss_memory memory;
    ss_topic topic;
    ss_position last_call_position, recent_turns[6];
    ss_progress before_calls; /* As the last turn's calls began. */
    double turn_words, turn_new_words;
    double last_call_at;
    double full; /* The context after a compaction that made no room, or 0. */
    uint64_t silence; /* The hash of what a command returns when it has nothing to say. */
    uint64_t last_result, last_message, named[2][16];
    uint32_t compactions, growing_turns;
    uint32_t team_advances, team_turns; /* The team's counts when it last looked. */
    uint32_t turn_calls, last_turn_calls, last_overflow, stale_rounds;
    uint32_t handoff; /* Which of the team's handoffs was its last, or 0 if it has made another call since. */
    uint32_t blind_calls; /* This turn's calls that have no result. The next turn's input may show them. */
    uint8_t turn_failed, has_output, was_compacted, shrank, has_news, takes_over, listed, is_summary;
    uint8_t paused, waits, wrote, like_before; /* Of the last call. The last: digits aside, it was not new. */
} ss_agent;

/* The rest is for turns.c and calls.c. */

/* Count a step that brought something new, in one of the fields of `agent->progress`. */
void ss_advance(ss_agent *agent, uint32_t *count);

/* Score a text against the agent's memory, and count it towards the turn's yield. */
ss_novelty ss_read(ss_agent *agent, const ss_digest *text, uint32_t channel);

/* A step's signals, with those that hold at every step. */
unsigned ss_signals(const ss_agent *agent, unsigned signals);
