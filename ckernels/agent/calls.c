#include "agent/calls.h"

#include "agent/agent_inline.h"
#include "agent/storage.h"

enum { RECEIPT_WORDS = 2, LOOKUP_WORDS = 8, REPORT_WORDS = 200, PAGE_TERMS = 12, BRIEF_TOKENS = 150 };
enum { BATCH_CALLS = 8, TEMPLATE_TIMES = 3, LIST_ITEMS = 3 };
static const double PAUSE_SECONDS = 8, LONG_PAUSE_SECONDS = 60, TURN_SECONDS = 4;
static const double NOISE = 0.05, REWRITTEN = 0.7; /* Novelties. */

/* One call, and how it compares with those before it. */
typedef struct {
    ss_digest arguments, result;
    unsigned flags;
    bool has_arguments;
    bool searches, reads, writes; /* A search also reads. */
    bool call_seen, pair_seen, result_seen; /* Its arguments, those with this result, and the result alone. */
    bool shape_seen; /* The same call has given this result, digits aside. */
    bool reworded; /* A search whose terms were for a good part asked before. */
    bool has_new_term; /* A search with a term that none had. */
    bool guesses; /* A search for something that neither the user nor the last result named. */
    ss_novelty asked, answered;
} Call;

/* A short command's first word outranks the tool's name, unless the name says that the tool only reads. */
static void read_purpose(Call *call) {
    const unsigned named = call->flags & (SS_TOOL_SEARCHES | SS_TOOL_READS | SS_TOOL_WRITES);
    const unsigned opening = call->arguments.entity_flags;
    const bool only_reads = named && !(named & SS_TOOL_WRITES);
    call->reads = only_reads || (opening & (SS_OPENS_READING | SS_OPENS_SEARCHING) &&
                                 call->arguments.words < SIZEABLE_WORDS);
    call->writes = !call->reads && (named || opening & SS_OPENS_WRITING);
    call->searches = call->reads && (named & SS_TOOL_SEARCHES || opening & SS_OPENS_SEARCHING);
}

static void compare(ss_agent *agent, Call *call) {
    const ss_digest *arguments = &call->arguments, *result = &call->result;
    call->call_seen = call->has_arguments && count_seen(agent, CALL, agent->call);
    call->pair_seen = count_seen(agent, PAIR, mix(agent->call, result->masked));
    call->shape_seen = count_seen(agent, PAIR_SHAPE, mix(agent->call, result->shape));
    call->result_seen = count_seen(agent, RESULT, result->masked + agent->compactions);
    call->asked = ss_read(agent, arguments, ARGUMENTS);
    call->answered = ss_read(agent, result, RESULT);
    agent->like_before = count_seen(agent, CALL_SHAPE, mix(agent->here.tool, arguments->shape)) > 0;
    agent->exchange = mix(agent->call, call->pair_seen ? result->masked : result->shape);

    unsigned old_terms = 0;
    call->guesses = call->has_new_term = false;
    for (unsigned i = 0; call->searches && i < SS_MIN(arguments->term_count, SHORT_WORDS); i++) {
        const unsigned seen = count_seen(agent, TERM, arguments->hashes[i]);
        old_terms += seen > 0;
        call->has_new_term |= !seen;
        call->guesses |= seen < TEMPLATE_TIMES && !is_named(agent, arguments->hashes[i]);
    }
    call->reworded = old_terms >= 2 && 2 * old_terms >= arguments->term_count;
}

/* In a long result, a few digits that change by themselves are a counter or a clock. After a change, or in
   a report on work in progress, they are the news. */
static bool has_same_result(const ss_agent *agent, const Call *call) {
    const bool is_long = call->result.words >= SIZEABLE_WORDS;
    if (!call->has_arguments && !is_long && !(call->flags & SS_FAILED)) return false;
    return call->pair_seen || (call->shape_seen && is_long && call->answered.novelty < STALE &&
                               !agent->wrote && !(call->flags & SS_POLLS));
}

/* Whether other arguments showed the agent only what it had seen. A short answer does not count, as it can
   be the same for many items. A read may differ a little, but after an action any difference is a change. */
static bool has_old_result(const Call *call) {
    const uint32_t words = call->result.words;
    const double novelty = call->answered.novelty;
    if (novelty < 0 || call->flags & SS_POLLS) return false;
    /* A long result of a write shows the file, and the same file again means that an edit was undone. */
    if (call->writes)
        return call->result_seen && words >= 2 * REPORT_WORDS && call->asked.novelty < REWRITTEN;
    if (call->reads && !call->call_seen && words >= SIZEABLE_WORDS)
        return call->searches ? novelty < 2 * STALE : call->answered.weighted < STALE;
    if (call->reworded && !call->call_seen && words >= LOOKUP_WORDS) return novelty < STALE;
    const bool says_much = !call->reads && call->asked.novelty * call->arguments.words >= SHORT_WORDS / 2;
    return call->result_seen && words >= SIZEABLE_WORDS && call->result.term_count >= PAGE_TERMS &&
           !says_much;
}

/* A search that finds nothing says so in a few words, or in none. */
static bool finds_nothing(const Call *call) {
    const ss_digest *result = &call->result;
    if (!call->searches || call->call_seen || call->flags & SS_POLLS || result->words >= SIZEABLE_WORDS)
        return false;
    return !result->words || result->meaning & SS_NOT || (call->result_seen && result->words > LOOKUP_WORDS);
}

/* A failure is progress if it shows something new, as a test report does. */
static unsigned judge_failure(ss_agent *agent, const Call *call) {
    const uint32_t words = call->result.words;
    const bool shape_seen = count_seen(agent, REPORT, call->result.shape);
    if (has_same_result(agent, call)) return SS_SAME_RESULT;
    if (call->result_seen) return SS_OLD_RESULT;
    const bool is_news =
        call->flags & SS_RAN && words >= (call->answered.novelty >= STALE ? SIZEABLE_WORDS : REPORT_WORDS);
    if (is_news) ss_advance(agent, &agent->progress.results);
    const bool is_alike = words >= (shape_seen ? SIZEABLE_WORDS : REPORT_WORDS);
    return (is_news ? SS_SHOWS_NEWS : 0) | (is_alike ? 0 : SS_OTHER_WORDS);
}

/* The longer the answer, the more it takes to show that the agent is waiting for it to change. */
static bool may_wait(const ss_agent *agent, const Call *call) {
    const ss_digest *result = &call->result;
    if (call->flags & SS_POLLS || agent->longer_pause_seconds >= LONG_PAUSE_SECONDS) return true;
    if (call->arguments.words > SHORT_WORDS || result->words > REPORT_WORDS) return false;
    if (agent->waits && result->words <= SHORT_WORDS) return true; /* A sleep between two polls. */
    const bool says_pending = result->entity_flags & SS_MENTIONS_PENDING;
    return result->words <= SHORT_WORDS ? agent->paused || says_pending : agent->paused && says_pending;
}

static unsigned judge_repeat(ss_agent *agent, const Call *call) {
    const ss_digest *result = &call->result;
    const bool confirms = call->reads || call->flags & SS_POLLS || result->meaning & SS_WENT_WELL ||
                          result->words < SHORT_WORDS || result->masked == agent->silence;
    const unsigned signals = SS_SAME_RESULT | (confirms ? SS_CONFIRMS : 0);
    agent->waits = may_wait(agent, call);
    if (agent->waits) return signals | SS_MAY_WAIT;
    if (agent->resumed || call->flags & SS_DELEGATES) return SS_HANDED_BACK;
    /* A bare "OK" does not show what an action did, and a key may need pressing many times. */
    const bool is_bare =
        result->words <= RECEIPT_WORDS && result->meaning & SS_WENT_WELL && !result->entity_count;
    if (is_bare && !call->reads && !call->writes) return signals | SS_FINDS_NOTHING;
    return signals | (call->result_seen ? SS_OLD_RESULT : 0); /* Not if it was compacted away. */
}

/* Count a call that brought a new result, or made a change. */
static void note_progress(ss_agent *agent, const Call *call) {
    const uint32_t words = call->result.words, asked = call->arguments.words;
    /* A wait may end with a new page, but the answer to a note is a receipt or an echo. */
    const bool shows_nothing = words < SHORT_WORDS / 2 || call->result_seen || asked >= LOOKUP_WORDS;
    if (call->flags & SS_TOOL_IDLES && !call->call_seen && shows_nothing) return;
    /* An old call that finds a page all but unchanged may have met only noise, so it proves nothing. */
    if (call->call_seen && words >= REPORT_WORDS && call->answered.novelty < NOISE) return;
    if (words >= SHORT_WORDS) note_names(agent, &call->result, NAMED_BY_RESULT);
    /* A new command with nothing to say has changed something, even one such as `sed` that can also read. */
    const bool is_quiet =
        !call->searches && !(call->flags & SS_TOOL_READS) && call->result_seen && words < SIZEABLE_WORDS;
    agent->wrote = !call->call_seen && (call->writes || is_quiet);
    if (agent->wrote && !call->writes) agent->silence = call->result.masked;
    const bool holds_text = asked >= (call->writes || call->reads ? SHORT_WORDS / 2 + 1 : SIZEABLE_WORDS);
    ss_progress *progress = &agent->progress;
    if (!agent->wrote) ss_advance(agent, &progress->results);
    else
        ss_advance(agent,
                   holds_text && call->asked.novelty < REWRITTEN ? &progress->rewrites : &progress->changes);
}

static unsigned judge_success(ss_agent *agent, const Call *call) {
    const bool is_repeat = has_same_result(agent, call);
    agent->wrote = false;
    if (is_repeat) return judge_repeat(agent, call);
    if (finds_nothing(call)) {
        /* Only the start of a long list is remembered, so an agent that has begun on one is trusted. */
        if (agent->listed < LIST_ITEMS)
            agent->listed = call->guesses ? 0 : agent->listed + call->has_new_term;
        return call->reworded && call->guesses && !agent->listed ? SS_FINDS_NOTHING : 0;
    }
    if (has_old_result(call)) return SS_OLD_RESULT;
    note_progress(agent, call);
    return 0;
}

static unsigned judge_handoff(ss_agent *agent) {
    const bool came_back = agent->handoff && agent->handoff != agent->team->handoffs && !agent->has_news;
    agent->handoff = ++agent->team->handoffs;
    if (has_seen_text(agent) || agent->growth.output <= BRIEF_TOKENS) return came_back ? SS_HANDED_BACK : 0;
    ss_advance(agent, &agent->progress.replies); /* A long reply that cannot be seen may hold work. */
    return 0;
}

static void keep_time(ss_agent *agent, const Call *call, double start_seconds, double end_seconds) {
    const unsigned flags = call->flags;
    const double gap = agent->last_call_position.tool ? end_seconds - agent->last_call_at : 0;
    agent->idle_seconds = gap - (end_seconds - start_seconds);
    /* A call's own time is work, unless it sleeps or polls. One whose arguments are unknown may do so. */
    const bool says_pending =
        call->result.entity_flags & SS_MENTIONS_PENDING && call->result.words <= REPORT_WORDS;
    const bool blocks = flags & (SS_POLLS | SS_TOOL_WATCHES | SS_TOOL_IDLES) || !call->has_arguments ||
                        call->arguments.entity_flags & SS_MENTIONS_WATCHING || says_pending;
    const double pause = blocks ? gap : agent->idle_seconds;
    /* Each turn that only talked took a few seconds, which were no pause. */
    const double talk = TURN_SECONDS * SS_MAX((double)agent->turns - agent->last_call_position.turn - 1, 0);
    agent->longer_pause_seconds = SS_MAX(pause - talk, agent->pause_seconds);
    agent->pause_seconds = pause - talk;
    agent->last_call_at = SS_MAX(agent->last_call_at, end_seconds);
    agent->paused =
        agent->longer_pause_seconds >= (flags & SS_TOOL_WATCHES ? 1 : PAUSE_SECONDS) || flags & SS_POLLS;
}

static unsigned judge_readable(ss_agent *agent, Call *call) {
    read_purpose(call);
    compare(agent, call);
    /* A click can time out and still work, which shows in a page that is not the last one. */
    const bool worked = call->flags & SS_TIMED_OUT && call->result.words >= REPORT_WORDS &&
                        call->result.masked != agent->last_result;
    agent->last_result = call->result.masked;
    const unsigned signals = call->call_seen && agent->has_failed ? SS_SAME_CALL : 0;
    if (call->flags & SS_FAILED && !worked) return signals | SS_FAILS | judge_failure(agent, call);
    return signals | (call->flags & SS_HANDOFF ? judge_handoff(agent) : judge_success(agent, call));
}

/* What cannot be seen may be new. If the model's messages are seen, its next input may yet show the result.
 */
static unsigned judge_unreadable(ss_agent *agent, unsigned flags, bool has_result) {
    agent->like_before = agent->wrote = false;
    if (flags & SS_FAILED) return SS_FAILS;
    if (flags & SS_HANDOFF) return judge_handoff(agent);
    if (agent->has_output && !has_result && !(flags & SS_CONTROL_FLOW)) agent->blind_calls++;
    else if (!(flags & SS_TOOL_IDLES) && !agent->growth.repeats) ss_advance(agent, &agent->progress.results);
    return 0;
}

unsigned ss_call(ss_agent *agent, uint64_t span_id, uint32_t tool, unsigned flags, double start_seconds,
                 double end_seconds, const char *arguments, size_t arguments_length, const char *result,
                 size_t result_length) {
    /* Text that there is no memory for counts as unknown. */
    if ((arguments_length || result_length) && !ss_make_room(agent, arguments_length + result_length, 0, 0))
        arguments_length = result_length = 0;
    Call call;
    call.flags = flags;
    call.has_arguments = ss_load_digest(arguments, arguments_length, &call.arguments);
    const bool has_result = ss_load_digest(result, result_length, &call.result);
    const bool has_content = call.has_arguments || (has_result && !(flags & SS_FAILED));
    agent->saw |= SS_SAW_TOOLS | (has_content ? SS_SAW_CONTENT : 0);

    /* A turn's calls are one attempt, unless the same one follows itself for longer than any batch. */
    const uint64_t identity = mix(call.arguments.exact, tool);
    const bool follows = start_seconds >= agent->last_call_at; /* Calls that overlap are one batch. */
    agent->round += follows && (!agent->turns || (identity == agent->call && agent->turn_calls >= BATCH_CALLS));
    agent->call = agent->exchange = identity;
    keep_time(agent, &call, start_seconds, end_seconds);
    agent->here.span_id = span_id;
    agent->here.tool = tool;
    agent->last_call_position = agent->here;
    agent->team->pleasantries = 0;
    if (!agent->turn_calls++) agent->before_calls = agent->progress;
    if (follows_topic(agent)) ss_topic_add_call(&agent->topic, &call.arguments, &call.result);

    const bool is_readable = has_result && remembers(agent) && (!(flags & SS_CUT) || flags & SS_FAILED);
    unsigned signals = is_readable ? judge_readable(agent, &call) : judge_unreadable(agent, flags, has_result);
    /* What is left of a failure that was cut can show that it is new, but not that it is old. */
    if (flags & SS_CUT && is_readable) signals &= SS_FAILS | SS_SHOWS_NEWS | SS_OTHER_WORDS;
    if (signals & SS_FAILS) agent->wrote = false, agent->has_failed = true;
    agent->stale_steps += !!(signals & (SS_FAILS | SS_SAME_RESULT));
    if (!(flags & SS_HANDOFF)) agent->handoff = 0;
    /* What other agents did during the call shows in its result. */
    agent->team_advances = agent->team->advances;
    if (flags & SS_DELEGATES) agent->resumed = false;
    if (flags & SS_INFERRED) agent->blind_calls = 0;
    return ss_signals(agent, signals);
}
