#include "agent/calls.h"

#include "agent/agent_inline.h"
#include "agent/storage.h"

enum { LOOKUP_WORDS = 8, BRIEF_TOKENS = 150, SPECIFIC_WORDS = 3 };
static const double TRACK_RECORD = 6; /* New results after which a stale one tells half as much. */
static const double PAUSE_SECONDS = 8, LONG_PAUSE_SECONDS = 60, LEAST_POLL_SECONDS = 5;

/* One call, and how it compares with those before it. */
typedef struct {
    ss_digest error, arguments, result;
    uint32_t tool;
    unsigned flags;
    bool flagged; /* Its span says that it failed. */
    bool readable; /* Its result is known, whole, and compared. */
    bool has_arguments;
    bool reworded; /* A look-up whose terms were for a good part asked before. */
    unsigned call_seen, pair_seen; /* Earlier times with these arguments, and with this result as well. */
    ss_novelty asked, answered;
    double pause_seconds, idle_seconds; /* Since the last call ended: to this one's end, and to its start. */
    double longer_pause_seconds; /* Of this call and the last, as one of them may be a sleep. */
    double amount; /* How much it counts as an attempt of its own. */
} Call;

static void compare(ss_agent *agent, Call *call, uint64_t identity) {
    call->call_seen = call->pair_seen = 0;
    call->asked = call->answered = (ss_novelty){-1, -1};
    if (remembers(agent) && call->has_arguments && !(call->flags & SS_CUT)) {
        call->call_seen = count_seen(agent, CALL, identity);
        call->asked = ss_read(agent, &call->arguments, ARGUMENTS);
    }
    unsigned old_terms = 0;
    for (unsigned i = 0; call->readable && call->flags & SS_LOOKS_UP && i < call->arguments.term_count; i++)
        old_terms += count_seen(agent, TERM, call->arguments.hashes[i]) > 0;
    call->reworded = old_terms >= 2 && 2 * old_terms >= call->arguments.term_count;
    if (call->readable) {
        call->pair_seen = count_seen(agent, PAIR, mix(identity, call->result.masked));
        call->answered = ss_read(agent, &call->result, RESULT);
    }
}

/* Whether the arguments hold a good deal that is new, as an edit's do. */
static bool writes(const Call *call) {
    return call->asked.novelty * call->arguments.words >= SHORT_WORDS / 2;
}

/* Checks that pass again after each change are how careful work looks. */
static bool confirms(const Call *call) { return !call->flagged && call->result.meaning & SS_WENT_WELL; }

/* A short error is known by its terms, less those that only quote the arguments. */
static uint64_t signature_of(const ss_digest *error, const ss_digest *arguments) {
    uint64_t signature = 0;
    for (unsigned i = 0; i < error->term_count && error->words <= SIZEABLE_WORDS; i++) {
        bool quoted = false;
        for (unsigned j = 0; j < arguments->term_count; j++)
            quoted |= error->hashes[i] == arguments->hashes[j];
        if (!quoted) signature += mix(error->hashes[i], 10);
    }
    return signature ? signature : error->shape;
}

static void judge_failure(ss_agent *agent, const Call *call) {
    const ss_digest *result = &call->result;
    /* A long text that only opens like an error may be a log, in which a changed number matters. */
    const bool surely_failed = call->flagged || result->words <= SIZEABLE_WORDS;
    uint64_t signature = mix(call->tool, signature_of(&call->error, &call->arguments)),
             exactly = mix(call->tool, call->error.masked);
    if (call->readable) {
        signature = mix(signature, surely_failed ? signature_of(result, &call->arguments) : result->masked);
        exactly = mix(exactly, result->masked);
    }
    const bool specific = call->readable || call->error.words >= SPECIFIC_WORDS;
    const bool backs_off = call->idle_seconds >= LONG_PAUSE_SECONDS || call->flags & SS_POLLS;
    const double amount = backs_off ? call->amount / 4 : call->amount;
    const bool again = ss_fail(agent, signature, exactly, specific, amount);

    /* With no text to compare, only the number of failures counts: the fifth in a row is unstable. */
    if (again && !specific && agent->streak >= 3) agent->streak += 1.5 * amount;
    const bool new_text = !again && !call->pair_seen && call->answered.novelty >= STALE;
    if (new_text && result->words >= SIZEABLE_WORDS)
        ss_advance(agent, SS_PROGRESS, progress_of(result, call->answered.novelty));
    /* A call made again after something new, to find a different failure, is how tests are used. */
    if (!again && specific && call->call_seen && !agent->errors_in_a_row)
        agent->evidence.amounts[SS_CHANGE] = 1;
    if (!agent->errors_in_a_row) agent->first_error = agent->here;
    const double lost =
        clamp(agent->errors_in_a_row / 2.0) * (again ? 1 : clamp(1 - call->answered.weighted));
    if (call->readable || again) ss_charge(agent, SS_ERRORS, SS_FLOUNDER, amount * lost, &agent->first_error);
    agent->errors_in_a_row += call->amount > 0;
}

static void judge_handoff(ss_agent *agent, const Call *call) {
    const bool may_have_worked = !has_seen_text(agent) && agent->growth.output > BRIEF_TOKENS;
    if (may_have_worked) {
        ss_advance(agent, SS_ACTION, 1);
    } else if (ss_team_advanced(agent)) {
        agent->streak = 0;
        agent->evidence.amounts[SS_CHANGE] = 1;
    } else if (agent->handoff && agent->handoff != agent->team->handoffs) { /* The work came back. */
        agent->streak += 2 * call->amount; /* A round trip is two repeats. */
        ss_charge(agent, SS_DELEGATION, SS_REPEAT, call->amount, &agent->here);
    }
    agent->handoff = ++agent->team->handoffs;
}

/* Whether an unchanged answer is part of a wait that has not gone on for too long. */
static bool waits(ss_agent *agent, const Call *call) {
    const bool cheap = call->flags & SS_POLLS || call->longer_pause_seconds >= LONG_PAUSE_SECONDS;
    const bool brief = call->result.words <= SHORT_WORDS && call->arguments.words <= SHORT_WORDS / 2;
    if (!cheap && !(brief && (call->result.meaning & SS_PENDING || agent->paused))) return false;
    if (!agent->polls) agent->wait_began = agent->here;
    agent->polls += !agent->polls || call->result.words; /* A sleep between polls says nothing. */
    agent->waited_seconds += SS_MAX(call->pause_seconds, LEAST_POLL_SECONDS);
    return cheap || agent->waited_seconds <= agent->rules->patience_seconds;
}

/* Whether new arguments brought a result that was all seen before. An action's usual confirmation
   does not count. */
static bool rereads(const Call *call) {
    if (call->call_seen || call->flags & SS_POLLS || call->answered.novelty < 0) return false;
    /* A short answer can be the same for many items, so it must be the question that is reworded. */
    if (call->flags & SS_LOOKS_UP && call->result.words >= (call->reworded ? LOOKUP_WORDS : SIZEABLE_WORDS))
        return call->answered.novelty < 2 * STALE;
    return call->result.words >= SIZEABLE_WORDS && call->answered.weighted < STALE && !writes(call);
}

static void judge_success(ss_agent *agent, const Call *call, int cause) {
    const double size = clamp((double)call->result.words / SHORT_WORDS);
    if (call->pair_seen && (call->has_arguments || call->result.words >= SIZEABLE_WORDS)) {
        if (waits(agent, call)) return;
        const bool in_a_row = agent->streak > 0;
        agent->streak += call->amount;
        const double amount = in_a_row ? 1 : size * call->pair_seen / 4 * !confirms(call);
        ss_charge(agent, cause, in_a_row ? SS_REPEAT : SS_RECHECK, call->amount * amount, &agent->here);
    } else if (rereads(call)) {
        agent->streak += call->amount;
        ss_charge(agent, cause, SS_REREAD, call->amount, &agent->here);
    } else if (!(call->flags & SS_IDLES) || call->call_seen || call->result.words >= SHORT_WORDS / 2) {
        ss_advance(agent, call->call_seen ? SS_CHANGE : SS_ACTION, 1);
        agent->evidence.amounts[SS_PROGRESS] = (float)progress_of(&call->result, call->answered.novelty);
    }
}

/* Weaker signals, for a result that is largely old, whatever else the call was. */
static void judge_staleness(ss_agent *agent, const Call *call, int cause) {
    const ss_digest *result = &call->result;
    const double novelty = call->answered.novelty, amount = call->amount;
    const double last_staleness = agent->last_staleness, untried = 1 / (1 + agent->credit / TRACK_RECORD);
    const unsigned same = result->words >= SHORT_WORDS ? count_seen(agent, SHAPE, result->shape) : 0;
    agent->credit += clamp((double)result->words / SIZEABLE_WORDS) * clamp(novelty);
    agent->last_staleness = 0;
    if (agent->evidence.amounts[SS_CHANGE] > 0 || agent->polls) return;

    /* Bulk work gets the same short confirmation for every item, which is not a loop. */
    const bool confirmation =
        agent->streak == 0 && cause != SS_ERRORS && novelty == 0 && call->flags & SS_LOOKS_UP;
    const bool telling = novelty >= 0 && result->words >= SHORT_WORDS / 2 && !confirmation;
    const double staleness = agent->last_staleness = telling ? clamp(1 - 2 * novelty) : 0;
    const bool long_arguments = call->arguments.words >= SHORT_WORDS && call->asked.novelty >= 0;
    const bool refused = cause == SS_ERRORS && result->meaning & SS_FAILURE && !call->call_seen;
    const struct {
        int signal;
        double amount;
    } signals[] = {
        {SS_RUT, staleness * last_staleness},
        {SS_FALSE_START, telling * untried * (1 - novelty)},
        {SS_SAME_RESULT, (staleness > 0 && !confirms(call)) * clamp(same / 3.0)},
        {SS_REWRITE, long_arguments * staleness * clamp(1 - 2 * call->asked.novelty)},
        {SS_REFUSAL, refused * clamp(2 - 2 * novelty)},
        {SS_RESTATE, agent->restated * (agent->streak > 0 ? 1 : telling * (1 - novelty))},
    };
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        ss_charge(agent, cause, signals[i].signal, amount * signals[i].amount, &agent->here);
}

int ss_call(ss_agent *agent, uint64_t span_id, uint32_t tool, unsigned flags, double start_seconds,
            double end_seconds, const char *error, size_t error_length, const char *arguments,
            size_t arguments_length, const char *result, size_t result_length) {
    /* Text that there is no memory for counts as unknown. */
    if ((arguments_length || result_length) && !ss_make_room(agent, arguments_length + result_length, 0, 0))
        arguments_length = result_length = 0;
    Call call;
    call.tool = tool;
    call.flags = flags;
    call.flagged = ss_load_digest(error, error_length, &call.error);
    call.has_arguments = ss_load_digest(arguments, arguments_length, &call.arguments);
    const bool has_result = ss_load_digest(result, result_length, &call.result);
    call.readable = has_result && remembers(agent) && !(flags & SS_CUT);
    call.pause_seconds = agent->last_call ? end_seconds - agent->last_call_at : 0;
    call.longer_pause_seconds = SS_MAX(call.pause_seconds, agent->last_pause_seconds);
    call.idle_seconds = call.pause_seconds - (end_seconds - start_seconds);
    /* The calls that one turn asks for together are one attempt, however many they are. */
    const uint64_t identity = mix(call.arguments.exact, tool);
    const bool together = start_seconds < agent->last_call_at || identity != agent->last_call;
    call.amount = agent->turns && agent->stale_turn == agent->here.turn && together ? 0 : 1;
    compare(agent, &call, identity);

    agent->evidence = (ss_evidence){0};
    agent->evidence.amounts[SS_TIME] = flags & SS_IDLES ? 0 : (float)call.amount;
    agent->saw |= SS_SAW_TOOLS | (call.has_arguments || has_result ? SS_SAW_CONTENT : 0);
    agent->here.span_id = span_id;
    agent->here.tool = tool;
    agent->last_call_position = agent->here;
    agent->last_call_at = SS_MAX(agent->last_call_at, end_seconds);
    agent->last_call = identity;
    agent->last_pause_seconds = call.pause_seconds;
    agent->paused = call.longer_pause_seconds >= (flags & SS_WATCHES ? 1 : PAUSE_SECONDS) || flags & SS_POLLS;
    agent->turn_calls++;
    if (follows_topic(agent)) ss_topic_add_call(&agent->topic, &call.arguments, &call.result);

    /* A page that is read again may open with a word for failure, and a confirmation may quote such a
   word from the arguments. Neither is a failure. */
    const bool old_page = call.result.words >= 4 * SIZEABLE_WORDS && !call.pair_seen && rereads(&call);
    const bool failed =
        call.flagged ||
        (call.readable && call.result.meaning & ~call.arguments.meaning & SS_FAILURE && !old_page);
    const int cause = failed ? SS_ERRORS : flags & (SS_DELEGATES | SS_HANDOFF) ? SS_DELEGATION : SS_CALLS;
    if (failed) judge_failure(agent, &call);
    else if (flags & SS_HANDOFF) judge_handoff(agent, &call);
    else if (call.readable) judge_success(agent, &call, cause);
    else if (agent->has_output && !has_result && !(flags & SS_CONTROL_FLOW)) agent->blind_calls++;
    else if (!(flags & SS_IDLES))
        ss_advance(agent, agent->growth.repeats ? SS_ACTION : SS_CHANGE,
                   1); /* What cannot be seen may be new. */
    if (call.readable && !(flags & SS_HANDOFF)) judge_staleness(agent, &call, cause);

    if (!failed && !(flags & SS_IDLES)) agent->errors_in_a_row = 0;
    if (!(flags & SS_HANDOFF)) agent->handoff = 0;
    if (flags & SS_INFERRED) agent->blind_calls = 0;
    if (agent->charged || failed) agent->stale_turn = agent->here.turn;
    return ss_settle(agent);
}
