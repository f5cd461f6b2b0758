#include "agent/calls.h"

#include "agent/agent_inline.h"
#include "agent/storage.h"

enum { LOOKUP_WORDS = 8, PAGE_TERMS = 12, REPORT_WORDS = 200, BRIEF_TOKENS = 150, BATCH_CALLS = 8 };
enum { TEMPLATE_TIMES = 3, LIST_ITEMS = 3 };
static const double PAUSE_SECONDS = 8, TURN_SECONDS = 4, REWRITTEN = 0.7, NOISE = 0.05;

/* One call, and how it compares with those before it. */
typedef struct {
    ss_digest arguments, result;
    unsigned flags;
    bool has_arguments;
    bool searches, reads, writes; /* By its name, or by the first words of its arguments. A search reads. */
    bool guessed; /* It searches, and asks for something that neither the user nor the last result named. */
    bool has_names; /* It searches, and has a term that no such call had. */
    bool reworded; /* It searches, and its terms were for a good part asked before. */
    bool call_seen, pair_seen, result_seen; /* Its arguments, those with this result, and the result alone. */
    bool report_seen; /* It failed, and some failure has had this text, digits aside. */
    bool shape_seen; /* The same call has given this result, digits aside. */
    ss_novelty asked, answered;
} Call;

/* The first word of a command outranks the tool's name, unless that says that it only reads. */
static void read_purpose(Call *call) {
    const unsigned opening = call->arguments.words < SIZEABLE_WORDS ? call->arguments.entity_flags : call->arguments.entity_flags & SS_OPENS_WRITING;
    const unsigned named = call->flags & (SS_TOOL_SEARCHES | SS_TOOL_READS | SS_TOOL_WRITES);
    const bool opens_reading = opening & (SS_OPENS_READING | SS_OPENS_SEARCHING);
    const bool only_reads = named && !(named & SS_TOOL_WRITES);
    call->writes = !only_reads && !opens_reading && (named || opening & SS_OPENS_WRITING);
    call->reads = only_reads || opens_reading;
    call->searches = call->reads && (named & SS_TOOL_SEARCHES || opening & SS_OPENS_SEARCHING);
}

static void compare(ss_agent *agent, Call *call) {
    const ss_digest *arguments = &call->arguments, *result = &call->result;
    call->call_seen = call->has_arguments && count_seen(agent, CALL, agent->call);
    call->pair_seen = count_seen(agent, PAIR, mix(agent->call, result->masked));
    call->report_seen = call->flags & SS_FAILED && count_seen(agent, REPORT, result->shape);
    call->shape_seen = count_seen(agent, PAIR_SHAPE, mix(agent->call, result->shape));
    call->result_seen = count_seen(agent, RESULT, result->masked + agent->compactions);
    agent->like_before = count_seen(agent, CALL_SHAPE, mix(agent->here.tool, arguments->shape));
    call->asked = ss_read(agent, arguments, ARGUMENTS);
    call->answered = ss_read(agent, result, RESULT);
    unsigned old_terms = 0;
    call->guessed = call->has_names = false;
    for (unsigned i = 0; call->searches && i < SS_MIN(arguments->term_count, SHORT_WORDS); i++) {
        const unsigned seen = count_seen(agent, TERM, arguments->hashes[i]);
        old_terms += seen > 0;
        call->has_names |= !seen;
        call->guessed |= seen < TEMPLATE_TIMES && !is_named(agent, arguments->hashes[i]);
    }
    call->reworded = old_terms >= 2 && 2 * old_terms >= arguments->term_count;
    agent->outcome = mix(agent->call, call->pair_seen ? result->masked : result->shape);
}

/* In a long result, a few digits that change by themselves are a counter or a clock. After a change, or in
   a report on work in progress, they are the news. */
static bool has_same_result(const ss_agent *agent, const Call *call) {
    const bool is_long = call->result.words >= SIZEABLE_WORDS;
    if (!call->has_arguments && !is_long && !(call->flags & SS_FAILED)) return false;
    return call->pair_seen || (call->shape_seen && is_long && call->answered.novelty < STALE &&
                               !agent->wrote && !(call->flags & SS_POLLS));
}

/* Whether the call, whatever its arguments, showed the agent only what it had seen. The confirmation of a
   write is not that, and nor is a short answer, which can be the same for many items. */
static bool has_old_result(const Call *call) {
    const ss_digest *result = &call->result;
    const double novelty = call->answered.novelty;
    if (novelty < 0) return false;
    if (call->writes) return call->result_seen && result->words >= 2 * REPORT_WORDS && call->asked.novelty < REWRITTEN;
    if (call->reads && !call->call_seen && result->words >= (call->reworded ? LOOKUP_WORDS : SIZEABLE_WORDS))
        return call->searches ? novelty < (result->words >= SIZEABLE_WORDS ? 2 * STALE : STALE)
                              : call->answered.weighted < STALE;
    const bool says_much = !call->reads && call->asked.novelty * call->arguments.words >= SHORT_WORDS / 2;
    return call->result_seen && result->words >= SIZEABLE_WORDS && result->term_count >= PAGE_TERMS &&
           !says_much;
}

/* A search that finds nothing says so in a few words, or in none. */
static bool finds_nothing(const Call *call) {
    const ss_digest *result = &call->result;
    if (!call->searches || result->words >= SIZEABLE_WORDS) return false;
    return !result->words || result->meaning & SS_NOT || (call->result_seen && result->words > LOOKUP_WORDS);
}

static bool may_wait(const ss_agent *agent, const Call *call) {
    const ss_digest *result = &call->result;
    if (call->flags & SS_POLLS) return true;
    if (call->arguments.words > SHORT_WORDS || result->words > REPORT_WORDS) return false;
    return agent->paused || (result->meaning & SS_PENDING && result->words <= SHORT_WORDS);
}

/* A failure is progress if it shows something new, as a test report does. */
static unsigned judge_failure(ss_agent *agent, const Call *call) {
    if (has_same_result(agent, call)) return SS_SAME_RESULT;
    const bool acted = call->flags & SS_RAN;
    const bool is_news = call->result.words >= REPORT_WORDS
                             ? acted
                             : acted && call->result.words >= SIZEABLE_WORDS && call->answered.novelty >= STALE;
    if (call->result_seen) return SS_OLD_RESULT;
    if (is_news) ss_advance(agent, &agent->progress.results);
    const bool is_alike = call->result.words >= (call->report_seen ? SIZEABLE_WORDS : REPORT_WORDS);
    return (is_news ? SS_SHOWS_NEWS : 0) | (is_alike ? 0 : SS_OTHER_WORDS);
}

static unsigned judge_success(ss_agent *agent, const Call *call) {
    const bool is_same = has_same_result(agent, call), is_old = has_old_result(call);
    if (is_same) {
        const bool confirms = call->reads || call->result.meaning & SS_WENT_WELL || call->flags & SS_POLLS ||
                              call->result.words < SHORT_WORDS || call->result.masked == agent->silence;
        const unsigned signals = SS_SAME_RESULT | (confirms ? SS_CONFIRMS : 0);
        agent->waits = may_wait(agent, call);
        if (agent->waits) return signals | SS_MAY_WAIT;
        if (agent->resumed || call->flags & SS_DELEGATES) return SS_HANDED_BACK;
        return signals | (call->result_seen ? SS_OLD_RESULT : 0); /* Not if it was compacted away. */
    }
    if (finds_nothing(call) && !call->call_seen && !(call->flags & SS_POLLS)) {
        /* Only the start of a long list is remembered, so an agent that has begun on one is trusted. */
        if (agent->listed < LIST_ITEMS) agent->listed = call->guessed ? 0 : agent->listed + call->has_names;
        return call->reworded && call->guessed && !agent->listed ? SS_FINDS_NOTHING : 0;
    }
    if (is_old && !(call->flags & SS_POLLS)) return SS_OLD_RESULT;
    /* An old call that finds a page all but unchanged may have met only noise, so it proves nothing. */
    if (call->call_seen && call->result.words >= REPORT_WORDS && call->answered.novelty < NOISE) return 0;
    if (call->result.words >= SHORT_WORDS) note_names(agent, &call->result, NAMED_BY_RESULT);
    ss_progress *progress = &agent->progress;
    if (call->flags & SS_TOOL_IDLES && !call->call_seen && call->result.words < SHORT_WORDS / 2) return 0;
    /* A new command with nothing to say has changed something, even one such as `sed` that can also read. */
    const bool is_quiet = !call->searches && !(call->flags & SS_TOOL_READS) && call->result_seen &&
                          call->result.words < SIZEABLE_WORDS;
    const bool rewrites = (call->writes || call->reads || call->arguments.words >= SIZEABLE_WORDS) &&
                          call->arguments.words > SHORT_WORDS / 2 && call->asked.novelty < REWRITTEN;
    if (is_quiet && !call->writes && !call->call_seen) agent->silence = call->result.masked;
    if (call->call_seen || !(call->writes || is_quiet)) ss_advance(agent, &progress->results);
    else ss_advance(agent, rewrites ? &progress->rewrites : &progress->changes);
    return 0;
}

static unsigned judge_handoff(ss_agent *agent) {
    const bool came_back = agent->handoff && agent->handoff != agent->team->handoffs && !agent->has_news;
    agent->handoff = ++agent->team->handoffs;
    if (has_seen_text(agent) || agent->growth.output <= BRIEF_TOKENS) return came_back ? SS_HANDED_BACK : 0;
    ss_advance(agent, &agent->progress.replies); /* A long reply that cannot be seen may hold work. */
    return 0;
}

static void keep_time(ss_agent *agent, unsigned flags, double start_seconds, double end_seconds) {
    const double pause = agent->last_call_position.tool ? end_seconds - agent->last_call_at : 0;
    /* Each turn that only talked took a few seconds, which were no pause. */
    const double talk = TURN_SECONDS * SS_MAX((double)agent->turns - agent->last_call_position.turn - 1, 0);
    agent->longer_pause_seconds = SS_MAX(pause - talk, agent->pause_seconds);
    agent->pause_seconds = pause - talk;
    agent->idle_seconds = pause - (end_seconds - start_seconds);
    agent->last_call_at = SS_MAX(agent->last_call_at, end_seconds);
    agent->paused =
        agent->longer_pause_seconds >= (flags & SS_TOOL_WATCHES ? 1 : PAUSE_SECONDS) || flags & SS_POLLS;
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
    const bool is_readable = has_result && remembers(agent) && !(flags & SS_CUT);
    read_purpose(&call);

    /* The calls that one turn asks for together are one attempt, however many they are. */
    const uint64_t identity = mix(call.arguments.exact, tool);
    const bool follows = start_seconds >= agent->last_call_at && identity == agent->call;
    agent->round += !agent->turns || (follows && agent->turn_calls >= BATCH_CALLS);
    agent->call = agent->outcome = identity;
    keep_time(agent, flags, start_seconds, end_seconds);
    agent->saw |= SS_SAW_TOOLS | (call.has_arguments || (has_result && !(flags & SS_FAILED)) ? SS_SAW_CONTENT : 0);
    agent->team->pleasantries = 0;
    agent->here.span_id = span_id;
    agent->here.tool = tool;
    agent->last_call_position = agent->here;
    if (!agent->turn_calls++) agent->before_calls = agent->progress;
    if (follows_topic(agent)) ss_topic_add_call(&agent->topic, &call.arguments, &call.result);

    /* A click can time out and still work, which shows in a page that is not the last one. */
    const bool shows_page = is_readable && call.result.words >= REPORT_WORDS;
    if (flags & SS_TIMED_OUT && shows_page && call.result.masked != agent->last_result) flags &= ~(unsigned)SS_FAILED;
    agent->last_result = call.result.masked;
    unsigned signals = flags & SS_FAILED ? SS_FAILS : 0;
    const uint32_t writes = agent->progress.changes + agent->progress.rewrites;
    agent->like_before = false;
    if (is_readable) compare(agent, &call);
    if (is_readable && call.call_seen) signals |= SS_SAME_CALL;
    if (flags & SS_FAILED) signals |= is_readable ? judge_failure(agent, &call) : 0;
    else if (flags & SS_HANDOFF) signals |= judge_handoff(agent);
    else if (is_readable) signals |= judge_success(agent, &call);
    else if (agent->has_output && !has_result && !(flags & SS_CONTROL_FLOW)) agent->blind_calls++;
    else if (!(flags & SS_TOOL_IDLES) && !agent->growth.repeats) /* What cannot be seen may be new. */
        ss_advance(agent, &agent->progress.results);

    agent->wrote = writes != agent->progress.changes + agent->progress.rewrites;
    agent->stale_rounds += !!(signals & (SS_FAILS | SS_SAME_RESULT));
    if (!(flags & SS_HANDOFF)) agent->handoff = 0;
    if (flags & SS_DELEGATES) { /* The call's result shows what the other agent's work came to. */
        agent->team_advances = agent->team->advances;
        agent->resumed = false;
    }
    if (flags & SS_INFERRED) agent->blind_calls = 0;
    return ss_signals(agent, signals);
}
