#include "agent/turns.h"

#include <math.h>

#include "agent/agent_inline.h"
#include "agent/messages.h"
#include "agent/storage.h"

enum { OVERFLOW_TURNS = 3, GROWING_TURNS = 4, LEAST_LIMIT_TOKENS = 16 };
/* Low bars, under which no signal is given. The thresholds that count are the caller's. */
enum { EARLY_TURNS = 5, JUMP_TOKENS = 20000, RISES = 3, LOW_TURNS = 12, MANY_FALLS = 24 };
static const double YIELD_MEMORY = 0.85, LOW_YIELD = 0.43; /* The second is a share of its best. */
static const double NO_ROOM = 0.8, FLAT = 0.03, COMPACTED = 0.5; /* Shares of the context. */

static void spend(ss_agent *agent, int64_t input_tokens, int64_t output_tokens) {
    agent->input += input_tokens;
    agent->output += output_tokens;
    agent->team->tokens += input_tokens + output_tokens;
    agent->saw |= input_tokens + output_tokens ? SS_SAW_TOKENS : 0;
}

static unsigned watch_growth(ss_agent *agent, int64_t input_tokens, int64_t output_tokens) {
    const ss_growth *growth = &agent->growth;
    ss_grow(&agent->growth, input_tokens, output_tokens);
    agent->growth_ratio = growth->ratio;
    agent->source = agent->turn_calls ? agent->last_call_position : agent->here;
    /* The first rise or two may be chance, before the tool that drives the growth comes in. */
    const uint32_t rises = input_tokens ? growth->accelerations : 0;
    if (rises == 1 || (rises && rises <= RISES && agent->source.tool != agent->rise_began.tool))
        agent->rise_began = agent->source;
    const bool jumps =
        agent->turns <= EARLY_TURNS && growth->context > SS_MAX(3 * growth->first, JUMP_TOKENS);
    /* Without content, sizes that repeat exactly are the only sign of a loop. */
    const bool same_sizes = growth->repeats && !remembers(agent) && agent->turn_calls && !agent->paused;
    return (rises >= RISES ? SS_ACCELERATES : 0) | (jumps ? SS_JUMPS : 0) | (same_sizes ? SS_SAME_SIZES : 0);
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
    /* A context that has only grown may be slow and steady work, so it counts only a few times. */
    return flags & SS_LENGTH_LIMIT || (flat && (agent->shrank || agent->overflows < 4));
}

/* Compaction has failed to make room if the context overflows, or is compacted, again within a few turns. */
static unsigned watch_compaction(ss_agent *agent, unsigned flags, double last_context) {
    const bool compacted = flags & SS_COMPACTED;
    if (agent->here.turn > agent->last_overflow + OVERFLOW_TURNS) agent->overflows = 0;
    const bool is_full = flags & SS_OVERFLOWED || (compacted && compacted_in_vain(agent, flags));
    if (is_full) agent->overflows++, agent->last_overflow = agent->here.turn;
    /* Without the flag, a compaction shows in a context that had kept growing, and now is halved. */
    agent->is_summary =
        (compacted && !agent->was_compacted && agent->full == 0) ||
        (agent->growth.context < COMPACTED * last_context && agent->growing_turns >= GROWING_TURNS);
    agent->growing_turns = agent->growth.context < last_context ? 0 : agent->growing_turns + 1;
    agent->compactions += agent->is_summary;
    agent->was_compacted = compacted;
    return is_full ? SS_NO_ROOM : 0;
}

/* The yield is the share of a turn's words that are new. */
static unsigned watch_yield(ss_agent *agent) {
    if (agent->turn_words >= SHORT_WORDS) {
        const double yield = agent->turn_new_words / agent->turn_words;
        agent->turn_words = agent->turn_new_words = 0;
        agent->falls = agent->waits ? 0 : agent->falls << 1 | (yield < agent->yield_now);
        agent->yield_now =
            agent->best_yield > 0 ? YIELD_MEMORY * agent->yield_now + (1 - YIELD_MEMORY) * yield : yield;
        agent->best_yield = SS_MAX(agent->best_yield, agent->yield_now);
        const bool is_low = agent->yield_now < LOW_YIELD * agent->best_yield && !agent->waits;
        if (!agent->low_turns) agent->decline_began = agent->here;
        agent->low_turns = is_low ? agent->low_turns + 1 : 0;
    }
    const bool declines = agent->low_turns >= LOW_TURNS || __builtin_popcount(agent->falls) >= MANY_FALLS;
    return declines ? SS_LOW_YIELD : 0;
}

static void watch_topic(ss_agent *agent, const ss_digest *reply) {
    ss_topic *topic = &agent->topic;
    ss_topic_add_output(topic, reply);
    agent->drift = ss_topic_drift(topic, agent->rules->policies, agent->rules->policy_count);
    agent->recent_turns[agent->turns % SS_TOPIC_TURNS] = agent->here;
    agent->drift_began = agent->recent_turns[(agent->turns + 2) % SS_TOPIC_TURNS];
    agent->adrift = topic->adrift;
}

static unsigned begin_turn(ss_agent *agent, uint64_t span_id, int64_t input_tokens, int64_t output_tokens,
                           unsigned flags) {
    /* What was never shown may have been new. */
    if (agent->blind_calls) ss_advance(agent, &agent->progress.results);
    agent->team->turns++;
    /* Only an agent that has handed over, or was away, is told of the others' progress. */
    agent->has_news = (agent->resumed || agent->handoff) && agent->team_advances != agent->team->advances;
    agent->team_advances = agent->team->advances;
    if (agent->has_news) ss_advance(agent, &agent->progress.messages);

    agent->here = (ss_position){span_id, tokens_of(agent), (uint32_t)++agent->turns, 0};
    agent->round += !(flags & SS_OVERLAPS);
    agent->call = agent->exchange = 0;
    agent->idle_seconds = 0;
    spend(agent, input_tokens, output_tokens);
    const double last_context = agent->growth.context;
    unsigned signals = watch_growth(agent, input_tokens, output_tokens);
    signals |= watch_compaction(agent, flags, last_context) | watch_yield(agent);
    signals |= (flags & SS_FAILED ? SS_FAILS : 0) | (agent->turn_failed ? SS_SAME_CALL : 0);
    /* A limit of a few tokens is a way to ask for one word, and a context that shrinks is another request. */
    const bool is_cut_off = flags & SS_LENGTH_LIMIT && !(flags & SS_OVERLAPS) && !agent->overflows &&
                            (!output_tokens || output_tokens >= LEAST_LIMIT_TOKENS) &&
                            agent->growth.context >= last_context;
    signals |= agent->nested ? SS_NESTED : 0;
    agent->nested = false;
    agent->turn_failed = !!(flags & SS_FAILED);
    agent->last_turn_calls = agent->turn_calls;
    agent->turn_calls = agent->blind_calls = 0;
    return signals | (is_cut_off ? SS_REPLY_CUT_OFF : 0);
}

unsigned ss_turn(ss_agent *agent, uint64_t span_id, int64_t input_tokens, int64_t output_tokens,
                 unsigned flags, const char *user_input, size_t user_input_length, const char *output,
                 size_t output_length) {
    /* Text that there is no memory for counts as unknown. */
    if ((user_input_length || output_length) &&
        !ss_make_room(agent, user_input_length + output_length, user_input_length > 0, output_length > 0))
        user_input_length = output_length = 0;
    agent->drift = agent->redundancy = -1;
    /* Some spans hold only the new messages, so a context that has grown follows up too. */
    if (agent->growth.context > 0 && (double)input_tokens > agent->growth.context) flags |= SS_FOLLOW_UP;
    unsigned signals = 0;
    if (flags & SS_MERGED) spend(agent, input_tokens, output_tokens);
    else signals = begin_turn(agent, span_id, input_tokens, output_tokens, flags);

    ss_digest text;
    const bool has_input = user_input_length && ss_load_digest(user_input, user_input_length, &text);
    if (has_input) signals |= ss_read_user_input(agent, &text, flags);
    agent->has_output = output_length && ss_load_digest(output, output_length, &text);
    agent->reply_words = agent->has_output ? text.words : UINT32_MAX;
    if (has_input || agent->has_output) agent->saw |= SS_SAW_CONTENT;
    /* The few words that a loop repeats would otherwise take over the anchor. */
    if (agent->has_output && follows_topic(agent) && agent->stale_steps < 2) watch_topic(agent, &text);
    const uint32_t replies = agent->progress.replies;
    if (agent->has_output && remembers(agent) && !(flags & (SS_OVERLAPS | SS_FAILED)))
        signals |= ss_read_reply(agent, &text, has_input || (input_tokens && agent->growth.added == 0));
    else if (!agent->last_turn_calls && !(signals & (SS_FAILS | SS_REPLY_CUT_OFF)))
        ss_advance(agent, &agent->progress.replies); /* What cannot be seen may be new. */

    /* A long answer comes in parts if each is new, and is kept and followed by a request for more. */
    const bool goes_on = has_input && replies != agent->progress.replies;
    if (goes_on && (agent->growth.added > 0 || !input_tokens)) signals &= ~(unsigned)SS_REPLY_CUT_OFF;
    return ss_signals(agent, signals | (agent->adrift ? SS_ADRIFT : 0));
}
