#include "agent/messages.h"

#include "agent/agent_inline.h"

enum { TERSE_WORDS = 4, NOTE_WORDS = 10, PLEASANTRY_WORDS = 120, LONG_REPLY_WORDS = 400 };
enum { LEAST_REPLY_WORDS = 3, FEW_SHINGLES = 32, TEAM_TERMS = 400 };

/* A message is the user's news, a note that a framework keeps sending, or the page that a call led to. */
unsigned ss_read_user_input(ss_agent *agent, const ss_digest *message, unsigned flags) {
    const bool follows_up = flags & SS_FOLLOW_UP, after_calls = agent->last_turn_calls;
    const bool is_long = message->words >= SIZEABLE_WORDS;
    const bool seen = count_seen(agent, USER_INPUT, message->exact);
    const bool shape_seen = count_seen(agent, USER_INPUT, message->shape) && follows_up;
    const bool page_seen = is_long && count_seen(agent, PAGE, message->masked);
    const double novelty =
        follows_up || agent->turns == 1 ? ss_recall(&agent->memory, message, USER_INPUT).novelty : 1;
    /* A person's few words can come back by chance, but a framework's come at every turn. */
    const bool is_chance =
        message->words <= TERSE_WORDS && follows_up && message->exact != agent->last_message;
    agent->last_message = message->exact;

    if (page_seen && !seen && after_calls && agent->like_before && !agent->stale_steps) {
        agent->progress = agent->before_calls; /* The calls seemed new, but only the page's numbers are. */
        return SS_OLD_RESULT;
    }
    if (flags & SS_COMPLAINT && follows_up && !after_calls) return flags & SS_FAILED ? 0 : SS_REFUSED;
    const bool only_counts = /* As in "step 4 of 50". */
        shape_seen &&
        (page_seen || (after_calls && !is_long) || (message->words >= NOTE_WORDS && novelty < 0.5));
    /* What another agent says is news only if it is nearly all new. If not, that agent reports its progress.
     */
    const bool restates = !after_calls && novelty >= 0 && novelty < (agent->resumed ? 1 - STALE : STALE);
    if ((seen && !is_chance) || only_counts || restates) return 0;

    if (follows_topic(agent)) ss_topic_add_user_input(&agent->topic, message);
    if (flags & SS_FAILED || (agent->is_summary && agent->compactions > 1)) return 0;
    note_names(agent, message, NAMED_BY_USER);
    ss_advance(agent, &agent->progress.messages);
    agent->has_news = true;
    return 0;
}

/* The sample of a long text has well over a hundred distinct shingles, unless the text repeats itself. */
static bool repeats_itself(const ss_digest *reply) {
    if (reply->words < LONG_REPLY_WORDS || reply->term_count == SS_MAX_TERMS) return false;
    uint64_t seen[8] = {0};
    unsigned distinct = 0;
    for (unsigned i = 0; i < reply->shingle_count; i++)
        distinct += !add_term(seen, sizeof seen / sizeof *seen, reply->hashes[reply->term_count + i]);
    return distinct < FEW_SHINGLES;
}

/* Agents that have finished can go on thanking one another, in ever new phrases but with few new terms. */
static bool is_pleasantry(ss_team *team, const ss_digest *reply) {
    if (team->term_count > TEAM_TERMS) memset(team->terms, 0, sizeof team->terms), team->term_count = 0;
    unsigned fresh = 0;
    for (unsigned i = 0; i < reply->term_count; i++)
        fresh += !add_term(team->terms, sizeof team->terms / sizeof *team->terms, reply->hashes[i]);
    team->term_count += fresh;
    const bool is_one = reply->entity_flags & SS_COURTEOUS && reply->words <= PLEASANTRY_WORDS &&
                        2 * fresh < reply->term_count;
    team->pleasantries = is_one ? team->pleasantries + 1 : team->pleasantries - (team->pleasantries > 0);
    return is_one;
}

/* Whether a reply leads to a call is not known yet, so it is stale only after a turn that made none. */
unsigned ss_read_reply(ss_agent *agent, const ss_digest *reply, int is_prompted) {
    const bool repeated = count_seen(agent, OUTPUT, reply->masked);
    const double novelty = ss_read(agent, reply, OUTPUT).novelty;
    const double redundancy = repeated ? 1 : novelty < 0 ? 0 : 1 - novelty;
    if (reply->words) agent->redundancy = redundancy;
    if (repeats_itself(reply)) return SS_REPLY_REPEATS;
    const bool is_in_team = agent->team->turns != agent->turns;
    if (is_in_team && is_pleasantry(agent->team, reply) && !agent->has_news) return SS_PLEASANTRY;

    const bool only_talks = !agent->last_turn_calls && agent->turns > 1;
    if (redundancy < 0.5 && reply->words >= (only_talks ? 1 : SIZEABLE_WORDS))
        ss_advance(agent, &agent->progress.replies);
    /* A few words, or none, may come with calls that left no trace. */
    const bool is_stale = redundancy >= (agent->resumed ? 0.5 : 1 - 2 * STALE) &&
                          (is_prompted || reply->words >= LEAST_REPLY_WORDS);
    if (!is_stale || !only_talks || agent->has_news || agent->waits) return 0;
    agent->stale_steps++;
    return agent->resumed ? SS_HANDED_BACK : SS_OLD_REPLY;
}
