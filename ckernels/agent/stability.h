/* The stability kernel: one agent's state. turns.h and calls.h feed it. See docs/kernels.md. */
#pragma once
#include "agent/drift.h"
#include "agent/energy.h"
#include "agent/growth.h"
#include "agent/novelty.h"

/* Step flags. The first six must equal those of dialects/step.py. */
#define SS_LENGTH_LIMIT 1
#define SS_COMPACTED 2
#define SS_FOLLOW_UP 4
#define SS_HANDOFF 8
#define SS_CUT 16
#define SS_CONTROL_FLOW 64
#define SS_DELEGATES 256 /* An agent worked under this tool call. */
#define SS_POLLS 512 /* The user named it as a polling tool. */
#define SS_LOOKS_UP 1024 /* Its name says that it reads and does not act. */
#define SS_WATCHES 2048 /* Its name says that it reports on work in progress, or waits. */
#define SS_INFERRED 4096 /* The call is known from a model's input, not from a span of its own. */
#define SS_IDLES 16384 /* Its name says that it only sleeps or thinks. */
#define SS_OVERLAPS 32768 /* The model call began before the last one ended, so it is no retry of it. */
#define SS_MERGED 8192 /* It adds content or tokens to the turn that was just counted. */

/* What can be wrong, in order of precedence. The first six have energy of their own. */
#define SS_ERRORS 0
#define SS_SPIRAL 1
#define SS_DELEGATION 2
#define SS_CALLS 3
#define SS_OUTPUT 4
#define SS_BUDGET 5
#define SS_DRIFT 6
#define SS_EXPLOSION 7
#define SS_DECLINE 8

/* What could be seen. */
#define SS_SAW_TOKENS 1
#define SS_SAW_TOOLS 2
#define SS_SAW_CONTENT 4

typedef struct {
    ss_pair weights[15];
    double warning_energy, unstable_energy, patience_seconds;
    int64_t token_budget; /* For one agent alone. */
    const ss_vector *policies;
    size_t policy_count;
    int use_decimation, use_drift;
} ss_rules;

/* What the agents of one run, or the branches of one tree, share. */
typedef struct {
    int64_t tokens, token_budget;
    uint32_t advances; /* Steps that brought something new. */
    uint32_t handoffs;
} ss_team;

/* A step's position in an agent's sequence. */
typedef struct {
    uint64_t span_id;
    int64_t tokens_before;
    uint32_t turn;
    uint32_t tool; /* The caller's number for it. 0 is the model. */
} ss_position;

typedef struct {
    double energy; /* Its part of the whole. */
    ss_position onset;
    uint32_t steps; /* That have added to it. */
} ss_cause;

typedef struct {
    uint64_t signature, exactly; /* Of the error: loosely, and with only ids masked. */
    ss_position first;
    uint32_t advances, times;
} ss_failure;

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

    /* Results, as of the last step. A negative score is unknown. */
    int64_t turns, input, output, wasted;
    double energy, growth_ratio, drift, redundancy;
    int state; /* 0 stable, 1 warning, 2 unstable. */
    unsigned holding; /* A bit for each cause that holds. */
    unsigned saw;
    int adrift; /* As in ss_topic. */
    ss_cause causes[9];
    ss_growth growth;
    ss_evidence evidence;
    uint32_t overflows, cut_off, polls;
    double waited_seconds;

    /* Working state. */
    ss_memory memory;
    ss_topic topic;
    ss_failure failures[6]; /* The latest distinct ones, newest first. */
    ss_position here, last_call_position, wait_began, first_error, first_cut_off, recent_turns[6];
    ss_pair sums;
    double stall; /* The energy, apart from spirals and waits. */
    double streak; /* Stale steps in a row. */
    double restated, last_staleness; /* How stale this turn's output was, and how stale the last result. */
    double credit; /* Sizeable new results so far. */
    double yield, best_yield, turn_words, turn_new_words;
    double last_call_at, last_pause_seconds;
    double full; /* The context after a compaction that made no room, or 0. */
    int64_t wasted_until;
    uint64_t last_call;
    uint32_t advances, team_advances; /* Its own count, and `team->advances` when it last looked. */
    uint32_t turn_calls, last_turn_calls, stale_turn, last_overflow, errors_in_a_row, declines;
    uint8_t resumed; /* Set by the caller: another agent has taken a turn since this one did. */
    uint32_t falls; /* A bit for each of the last turns: whether its yield fell. */
    uint32_t handoff; /* Which of the team's handoffs was its last, or 0 if it has made another call since. */
    uint32_t blind_calls; /* This turn's calls that have no result. The next turn's input may show them. */
    uint8_t turn_failed, has_output, paused, was_compacted, shrank, advanced_this_turn;
    uint8_t charged; /* A bit for each cause that this step has added to. */
} ss_agent;

/* The rest is for turns.c and calls.c. */

/* Add a stall signal's energy to a cause. If that cause had died down, `onset` becomes its new onset. */
void ss_charge(ss_agent *agent, int cause, int signal, double amount, const ss_position *onset);

/* Note a signal of progress. It ends any streak. */
void ss_advance(ss_agent *agent, int signal, double amount);

/* Tell the other agents of the run that this one has brought something new. */
void ss_inform_team(ss_agent *agent);

/* Whether another agent of the run has brought something new since this one last asked. */
int ss_team_advanced(ss_agent *agent);

/* Note a failure, and return whether it was seen before.
   It is `specific` if it has enough text to tell it from other failures. */
int ss_fail(ss_agent *agent, uint64_t signature, uint64_t exactly, int specific, double amount);

/* Score a text against the agent's memory, and count it towards the turn's yield. */
ss_novelty ss_read(ss_agent *agent, const ss_digest *text, uint32_t channel);

/* Fold the step's evidence into the energy, work out the state and the waste, and return the state. */
int ss_settle(ss_agent *agent);
