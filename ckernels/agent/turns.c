#include "agent/turns.h"

#include <math.h>

#include "agent/agent_inline.h"
#include "agent/storage.h"

enum { OVERFLOW_TURNS = 3, LEAST_REPLY_WORDS = 3, LEAST_LIMIT_TOKENS = 16 };
enum { LOW_TURNS = 18, FALLS_IN_32 = 27 };
static const double YIELD_MEMORY = 0.85, LOW_YIELD = 0.43,
                    SLID = 0.66; /* The last two are shares of its best. */
static const double NO_ROOM = 0.8, FLAT = 0.03; /* Shares of the context. */
static const double SIZE_REPEAT = 1.75; /* Stale steps that one exact repeat of sizes counts for. */

/* A condition that holds or not at each turn, and dates from the start of its present stretch. */
static void hold(ss_agent *agent, int cause, bool holds, const ss_position *onset) {
    if (holds && !(agent->holding >> cause & 1) && onset) agent->causes[cause].onset = *onset;
    agent->holding = (agent->holding & ~(1u << cause)) | (unsigned)holds << cause;
}

static void spend(ss_agent *agent, int64_t input_tokens, int64_t output_tokens) {
    agent->input += input_tokens;
    agent->output += output_tokens;
    agent->team->tokens += input_tokens + output_tokens;
    agent->saw |= input_tokens + output_tokens ? SS_SAW_TOKENS : 0;
}

static void count_tokens(ss_agent *agent, uint64_t span_id, int64_t input_tokens, int64_t output_tokens) {
    agent->here = (ss_position){span_id, tokens_of(agent), (uint32_t)++agent->turns, 0};
    spend(agent, input_tokens, output_tokens);

    ss_grow(&agent->growth, input_tokens, output_tokens);
    agent->growth_ratio = agent->growth.ratio;
    const ss_position *source =
        agent->turn_calls ? &agent->last_call_position : &agent->here; /* Of what was added. */
    /* The first rise or two may be chance, before the tool that drives a spiral comes in. */
    ss_position *onset = &agent->causes[SS_SPIRAL].onset;
    const uint32_t rises = input_tokens && !agent->overflows ? agent->growth.accelerations : 0;
    if (rises == 1 || (rises && rises <= 3 && source->tool != onset->tool)) *onset = *source;
    hold(agent, SS_EXPLOSION, ss_exploded(&agent->growth, agent->turns), source);
}

/* Some stacks leave the flag on after one compaction, so it means another only if the context stays full. */
static bool compacted_in_vain(ss_agent *agent, unsigned flags) {
    const ss_growth *growth = &agent->growth;
    if (!agent->was_compacted) {
        agent->shrank = false;
        agent->full = growth->ratio < 0 || growth->ratio > NO_ROOM ? growth->context : 0;
        return growth->ratio > NO_ROOM && !(agent->overflows && agent->last_overflow + 1 == agent->here.turn);
    }
    agent->shrank |= growth->added == 0;
    const bool flat = fabs(growth->context - agent->full) < FLAT * agent->full;
    /* A context that has only grown may be slow and steady work, so it gets no more than a warning. */
    return flags & SS_LENGTH_LIMIT || (flat && (agent->shrank || agent->overflows < 4));
}

/* Compaction has failed to make room if the context overflows, or is compacted, again within a few turns. */
static void watch_compaction(ss_agent *agent, unsigned flags, bool overflowed) {
    const bool compacted = flags & SS_COMPACTED;
    if (overflowed || (compacted && compacted_in_vain(agent, flags))) {
        if (!agent->overflows++) agent->causes[SS_SPIRAL].onset = agent->here;
        agent->last_overflow = agent->here.turn;
    } else if (agent->here.turn > agent->last_overflow + OVERFLOW_TURNS) {
        agent->overflows = 0;
    }
    /* What was compacted away may be read again. */
    if (compacted && !agent->was_compacted && agent->full == 0) ss_forget(&agent->memory);
    agent->was_compacted = compacted;
}

/* The yield is the share of a turn's words that are new. It degrades if it stays low, or keeps falling. */
static void watch_yield(ss_agent *agent) {
    if (agent->turn_words < SHORT_WORDS) return;
    const double yield = agent->turn_new_words / agent->turn_words;
    agent->turn_words = agent->turn_new_words = 0;
    agent->falls = agent->polls ? 0 : agent->falls << 1 | (yield < agent->yield);
    agent->yield = agent->best_yield > 0 ? YIELD_MEMORY * agent->yield + (1 - YIELD_MEMORY) * yield : yield;
    agent->best_yield = SS_MAX(agent->best_yield, agent->yield);

    const bool sliding =
        __builtin_popcount(agent->falls) >= FALLS_IN_32 && agent->yield < SLID * agent->best_yield;
    if (!sliding && (agent->yield >= LOW_YIELD * agent->best_yield || agent->polls)) agent->declines = 0;
    else if (!agent->declines++) agent->causes[SS_DECLINE].onset = agent->here;
    hold(agent, SS_DECLINE, sliding || agent->declines >= LOW_TURNS, NULL);
}

/* Without content, sizes that repeat exactly are the only signal of a loop. */
static void watch_sizes(ss_agent *agent) {
    if (!agent->growth.repeats || remembers(agent) || !agent->turn_calls || agent->paused) return;
    agent->streak = SS_MAX(agent->streak, SIZE_REPEAT * agent->growth.repeats + 2 * !!agent->errors_in_a_row);
    ss_charge(agent, agent->errors_in_a_row ? SS_ERRORS : SS_CALLS, SS_REPEAT, 1, &agent->last_call_position);
}

static void watch_failures(ss_agent *agent, const ss_digest *error, bool overlaps) {
    if (error) {
        ss_fail(agent, error->shape, error->masked, false, !overlaps);
        agent->evidence.amounts[SS_TIME] = !overlaps;
    } else if (agent->failures[0].times && !agent->failures[0].first.tool) {
        agent->failures[0] = (ss_failure){0}; /* The model answers again. */
        agent->streak = 0;
        agent->evidence.amounts[SS_PROGRESS] = 1;
    }
}

static void watch_user_input(ss_agent *agent, const ss_digest *message, bool failed, bool follows_up) {
    /* Between tool calls, a message that differs only in its numbers comes from the framework: "step 4 of
     * 50". */
    const bool like_before = has_seen_text(agent) && count_seen(agent, USER_INPUT, message->shape);
    if (has_seen_text(agent) && count_seen(agent, USER_INPUT, message->exact)) return;
    if (like_before && agent->last_turn_calls && follows_up) return;
    if (follows_topic(agent)) ss_topic_add_user_input(&agent->topic, message);
    if (failed) return;
    ss_advance(agent, SS_CHANGE, 1);
    agent->cut_off = agent->errors_in_a_row = 0;
}

static void watch_topic(ss_agent *agent, const ss_digest *reply) {
    ss_topic *topic = &agent->topic;
    ss_topic_add_output(topic, reply);
    agent->drift = ss_topic_drift(topic, agent->rules->policies, agent->rules->policy_count);
    agent->adrift = topic->adrift;
    agent->recent_turns[agent->turns % SS_TOPIC_TURNS] = agent->here;
    hold(agent, SS_DRIFT, topic->adrift, agent->recent_turns + (agent->turns + 2) % SS_TOPIC_TURNS);
}

static void watch_output(ss_agent *agent, const ss_digest *reply) {
    const bool repeated = count_seen(agent, OUTPUT, reply->masked);
    const double novelty = ss_read(agent, reply, OUTPUT).novelty;
    agent->redundancy = repeated ? 1 : novelty < 0 ? 0 : 1 - novelty;
    const bool stale = agent->redundancy > 1 - 2 * STALE;
    if (stale && (agent->polls || (agent->resumed && ss_team_advanced(agent)))) return;
    /* Beside tool calls, stale text counts only if they bring nothing new either. */
    if (reply->words >= SHORT_WORDS / 3) agent->restated = clamp(2 * agent->redundancy - 1);
    if (agent->last_turn_calls || agent->advanced_this_turn || agent->cut_off > 1) {
        if (!stale && reply->words >= SIZEABLE_WORDS) ss_inform_team(agent);
    } else if (stale) {
        agent->streak += 1 + agent->resumed; /* A round trip between agents is two repeats. */
        ss_charge(agent, SS_OUTPUT, SS_RESTATE, 1, &agent->here);
    } else if (agent->redundancy < 0.5) {
        ss_advance(agent, SS_PROGRESS, (1 - agent->redundancy) / 4);
    }
}

int ss_turn(ss_agent *agent, uint64_t span_id, int64_t input_tokens, int64_t output_tokens, unsigned flags,
            const char *error, size_t error_length, const char *user_input, size_t user_input_length,
            const char *output, size_t output_length) {
    ss_digest text;
    /* Text that there is no memory for counts as unknown. */
    if ((user_input_length || output_length) &&
        !ss_make_room(agent, output_length, user_input_length > 0, output_length > 0))
        user_input_length = output_length = 0;
    agent->evidence = (ss_evidence){0};
    agent->drift = agent->redundancy = -1;
    if (flags & SS_MERGED) {
        spend(agent, input_tokens, output_tokens);
    } else {
        const bool failed = error_length && ss_load_digest(error, error_length, &text);
        if (agent->blind_calls) ss_advance(agent, SS_CHANGE, 1); /* What was never shown may have been new. */
        const double last_context = agent->growth.context;
        count_tokens(agent, span_id, input_tokens, output_tokens);
        watch_compaction(agent, flags, failed && text.meaning & SS_OVERFLOW);
        watch_yield(agent);
        watch_sizes(agent);
        watch_failures(agent, failed ? &text : NULL, flags & SS_OVERLAPS);
        agent->turn_failed = failed;
        /* A limit of a few tokens is a way to ask for one word. */
        const bool cut_off = flags & SS_LENGTH_LIMIT && !agent->overflows &&
                             (!output_tokens || output_tokens >= LEAST_LIMIT_TOKENS);
        /* A context that shrinks is another request: a batch of calls can each be capped on purpose. */
        const bool same_talk = !(flags & SS_OVERLAPS) && agent->growth.context >= last_context;
        agent->cut_off = cut_off ? agent->cut_off * same_talk + 1 : 0;
        if (agent->cut_off == 1) agent->first_cut_off = agent->here;
        agent->last_turn_calls = agent->turn_calls;
        agent->turn_calls = agent->blind_calls = 0;
        agent->restated = 0;
        agent->advanced_this_turn = false;
    }
    if (user_input_length && ss_load_digest(user_input, user_input_length, &text))
        watch_user_input(agent, &text, error_length, flags & SS_FOLLOW_UP);
    const bool has_output = output_length && ss_load_digest(output, output_length, &text);
    /* The few words that a loop repeats would otherwise take over the anchor. */
    if (has_output && follows_topic(agent) && agent->streak < 2) watch_topic(agent, &text);
    if (has_output && remembers(agent) && text.words >= LEAST_REPLY_WORDS && !(flags & SS_OVERLAPS))
        watch_output(agent, &text);
    agent->has_output = has_output;
    if (user_input_length || has_output) agent->saw |= SS_SAW_CONTENT;

    if (agent->cut_off > 1 && !(flags & SS_MERGED)) {
        agent->streak = SS_MAX(agent->streak, agent->cut_off - 1);
        ss_charge(agent, SS_OUTPUT, SS_RESTATE, 0.4, &agent->first_cut_off);
    } else if (!agent->charged && !error_length && !agent->last_turn_calls && !agent->errors_in_a_row &&
               !has_output && !(flags & SS_MERGED)) {
        /* An agent that shows nothing but tokens recovers by going on without trouble. */
        agent->streak = 0;
        agent->evidence.amounts[SS_CHANGE] = 1;
    }
    return ss_settle(agent);
}
