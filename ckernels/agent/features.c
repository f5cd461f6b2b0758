#include "agent/features.h"

#include "agent/candidates_inline.h"
#include "agent/provenance.h"

enum {
    FIRST_ACTIONS = 128,
    TERSE_WORDS = 6,
    SHORT_WORDS = 25,
    LONG_CALL_WORDS = 20,
    ERROR_WORDS = 60,
    SKETCHED_TERMS = 24,
    SUBJECT_TERMS = 4,
};

static void set_if(ss_candidate *candidate, uint64_t features, bool seen) {
    candidate->features = seen ? candidate->features | features : candidate->features & ~features;
}

/* Record a call or a reply, and return whether it is new. Three turns in a row that repeat earlier
   actions make a loop. Two are enough if the run has gone back to its first call. */
static bool note_action(ss_candidates *run, const ss_candidate *candidate, uint32_t hash) {
    const uint16_t action = (uint16_t)(hash >> 16);
    uint16_t seen = 0;
    for (unsigned i = 0; i < COUNT(run->action_hashes); i++) seen |= run->action_hashes[i] == action;
    if (!seen) {
        run->action_hashes[run->action_count] = action;
        if (++run->action_count == COUNT(run->action_hashes)) run->action_count = FIRST_ACTIONS;
        return true;
    }
    if (candidate->index <= run->streak_end) return false;
    if (!run->streak_end || run->streak_end + 1 != candidate->index) {
        if (candidate->features & BIT(UNRECOVERED)) return false; /* A retry is blamed on the first error. */
        run->streak_start = candidate->index;
    }
    run->streak_end = candidate->index;
    ss_candidate *start = ss_candidate_at(run, run->streak_start);
    if (start && candidate->index >= start->index + (start->features & BIT(STARTS_OVER) ? 1 : 2)) {
        start->features |= BIT(STARTS_LOOP);
        if (candidate->features & BIT(TAKES_OVER) && start->agent == candidate->agent)
            start->features |= BIT(PASSES_BACK);
    }
    return false;
}

static ss_candidate *begin_turn(ss_candidates *run, uint64_t span_id, uint64_t agent_span, uint32_t agent,
                                uint32_t turn) {
    ss_candidate *last = run->kept + run->newest;
    const uint64_t before = last->features;
    if (run->reply && !(before & BIT(CALLS))) note_action(run, last, run->reply);
    run->reply = 0;
    last->features &= ~WHILE_LAST;
    const bool takes_over = run->turns && last->agent != agent;
    ss_candidate *candidate = ss_next_slot(run);
    *candidate = (ss_candidate){.features = BIT(LAST),
                                .agent_span = agent_span,
                                .span_id = span_id,
                                .index = run->turns,
                                .turn = turn,
                                .agent = agent};
    set_if(candidate, BIT(OPENS), run->turns == 1);
    set_if(candidate, BIT(TAKES_OVER), takes_over);
    set_if(candidate, BIT(FOLLOWS_RESULT), before & BIT(CALLS));
    set_if(candidate, BIT(STOPS_AFTER_ERROR), before & BIT(UNRECOVERED));
    memcpy(run->last_turn, run->this_turn, sizeof run->last_turn);
    memset(run->this_turn, 0, sizeof run->this_turn);
    return candidate;
}

static unsigned shared_terms(const ss_digest *text, const uint64_t *set) {
    unsigned shared = 0;
    for (unsigned i = 0; i < text->term_count; i++) shared += has(set, SMALL_SET, text->hashes[i]);
    return shared;
}

/* A turn leaves the task if it and the turns since share little with the task or with the turn before it. */
static void follow_subject(ss_candidates *run, const ss_candidate *candidate, const ss_digest *output,
                           bool asked) {
    if (!asked && output->term_count < SUBJECT_TERMS) return;
    if (!run->off_task_since) {
        for (unsigned i = 0; i < SMALL_SET; i++) run->before_off_task[i] = run->last_turn[i] | run->task[i];
    }
    const bool off_task = !asked && run->task_term_count &&
                          10 * shared_terms(output, run->before_off_task) <= output->term_count;
    ss_candidate *first = run->off_task_since ? ss_candidate_at(run, run->off_task_since) : NULL;
    if (first) set_if(first, BIT(LEAVES_TASK), off_task && candidate->index >= first->index + 2);
    run->off_task_since = !off_task ? 0 : run->off_task_since ? run->off_task_since : candidate->index;
}

/* The run's first call was made again. The first time, that is starting over. After that it is a loop. */
static void note_restart(ss_candidates *run, ss_candidate *again) {
    EACH_CANDIDATE(candidate) { candidate->features &= ~BIT(STARTS_OVER); }
    set_if(again, BIT(STARTS_OVER), !run->restarted && again->index > 3);
    run->restarted = true;
}

static void note_error(ss_candidates *run, ss_candidate *candidate, uint32_t fingerprint, unsigned flags) {
    bool first = true;
    candidate->error = fingerprint;
    EACH_CANDIDATE(earlier) {
        if (earlier == candidate || !(earlier->features & BIT(UNRECOVERED))) continue;
        first = false;
        if (earlier->error != fingerprint) continue;
        earlier->features |= BIT(ERROR_RETURNS);
        candidate->error = 0;
    }
    candidate->features |= BIT(FAILS) | BIT(UNRECOVERED) | BIT(STAYS_BROKEN) | (first ? BIT(FIRST_ERROR) : 0);
    candidate->features &= ~BIT(STOPS_AFTER_ERROR);
    run->errors = 1;
    set_if(candidate, BIT(OUTAGE), flags & SS_OUTAGE);
    set_if(candidate, BIT(OWN_FAULT) | BIT(MISUSE), flags & SS_MISUSE);
}

/* A call that works clears earlier failures of the same tool if it shares three quarters of their
   arguments, or a third if it comes in the very next turn. */
static void note_success(ss_candidates *run, uint32_t tool, const uint64_t *arguments) {
    if (!run->errors) return;
    EACH_CANDIDATE(candidate) {
        if (!(candidate->features & BIT(UNRECOVERED)) || candidate->tool != tool) continue;
        int shared = 0, all = 0;
        for (unsigned i = 0; i < COUNT(candidate->arguments); i++) {
            shared += __builtin_popcountll(candidate->arguments[i] & arguments[i]);
            all += __builtin_popcountll(candidate->arguments[i] | arguments[i]);
        }
        candidate->features &= ~BIT(STAYS_BROKEN);
        if (4 * shared >= 3 * all || (3 * shared >= all && candidate->index + 1 == run->turns))
            candidate->features &= ~(BIT(UNRECOVERED) | BIT(ERROR_RETURNS) | BIT(OUTAGE) | BIT(BAD_ARGUMENT));
    }
}

/* The first message is the task. A later one to another agent is a handoff, which should keep its values. */
static void read_user_input(ss_candidates *run, ss_candidate *candidate, const ss_digest *user_input) {
    uint64_t here[64] = {0};
    unsigned kept = 0;
    for (const uint32_t *entity = entities_of(user_input);
         entity < entities_of(user_input) + user_input->entity_count; entity++) {
        ADD(here, *entity);
        if (!run->task_term_count && *entity & SS_KIND && kept < COUNT(run->task_values))
            run->task_values[kept++] = *entity;
    }
    if (!run->task_term_count) {
        for (unsigned i = 0; i < user_input->term_count; i++) ADD(run->task, user_input->hashes[i]);
        run->task_term_count = user_input->term_count;
    } else {
        bool dropped = false;
        for (unsigned i = 0; i < COUNT(run->task_values); i++)
            dropped |= run->task_values[i] && !HAS(here, run->task_values[i]);
        ss_candidate *sender = ss_candidate_at(run, candidate->index - 1);
        if (sender && sender->agent != candidate->agent && candidate->turn == 1 && dropped &&
            2 * shared_terms(user_input, run->task) >= run->task_term_count)
            sender->features |= BIT(DROPS_INSTRUCTION);
    }
    ss_read_source(run, user_input, run->last_turn, candidate->index);
}

static void read_output(ss_candidates *run, ss_candidate *candidate, const ss_digest *output, bool asked) {
    follow_subject(run, candidate, output, asked);
    const bool claims = ss_read_model_text(run, candidate, output, true) & ~(1u << SS_NAME),
               brief = output->words < SHORT_WORDS;
    set_if(candidate, BIT(CLAIMS), claims);
    set_if(candidate, BIT(MISREADS), claims && candidate->index == run->after_image);
    set_if(candidate, BIT(SHORT), brief && !claims);
    set_if(candidate, BIT(GUESSES), output->entity_flags & SS_GUESSES);
    set_if(candidate, BIT(MISCALCULATES), output->entity_flags & SS_MISCALCULATES);
    ss_follow_entities(run, candidate, output, output->words >= TERSE_WORDS);
    if (output->words >= TERSE_WORDS) run->reply = (uint32_t)output->exact;

    /* What is wrong with this reply, should it be the last. */
    const unsigned linked = shared_terms(output, run->last_turn);
    if (candidate->features & BIT(STOPS_AFTER_ERROR)) {
        set_if(candidate, BIT(HIDES_ERROR), !(output->meaning & (SS_FAILURE | SS_NOT)));
    } else if (!output->entity_count && candidate->index > 1) {
        set_if(candidate, BIT(IGNORES_RESULT),
               candidate->features & BIT(FOLLOWS_RESULT) && 2 * linked <= output->term_count);
        set_if(candidate, BIT(IGNORES_MESSAGE), asked && brief && 4 * linked <= output->term_count);
    }
}

void ss_observe_prompt(ss_candidates *run, const char *prompt, size_t prompt_length) {
    ss_digest text;
    uint64_t unused[COUNT(run->last_turn)] = {0}; /* A reply need not take up its prompt. */
    if (ss_load_digest(prompt, prompt_length, &text)) ss_read_source(run, &text, unused, run->turns + 1);
}

uint32_t ss_observe_turn(ss_candidates *run, uint64_t span_id, uint64_t agent_span, uint32_t agent,
                         uint32_t turn, unsigned flags, uint32_t fingerprint, const char *user_input,
                         size_t user_input_length, const char *output, size_t output_length) {
    ss_candidate *candidate = begin_turn(run, span_id, agent_span, agent, turn);
    ss_digest text;
    const bool asked = ss_load_digest(user_input, user_input_length, &text) && text.words;
    if (asked) read_user_input(run, candidate, &text);
    if (ss_load_digest(output, output_length, &text)) read_output(run, candidate, &text, asked);
    set_if(candidate, BIT(MALFORMED), flags & SS_CUT_OFF);
    if (fingerprint) note_error(run, candidate, fingerprint, flags);
    else note_success(run, 0, candidate->arguments);
    return run->newest;
}

/* An error that quotes the arguments blames the call. If the quote has no source, the model made it up. */
static void read_quotes(const ss_candidates *run, ss_candidate *candidate, const ss_digest *error,
                        const ss_digest *arguments) {
    bool quotes = false, invented = false;
    for (unsigned i = 0; i < SS_MIN(arguments->term_count, SKETCHED_TERMS); i++) {
        const uint32_t term = arguments->hashes[i];
        if (holds(error->hashes, error->term_count, term)) quotes = true, invented |= !HAS(run->terms, term);
    }
    for (unsigned i = 0; i < SS_MIN(arguments->entity_count, SKETCHED_TERMS); i++) {
        const uint32_t entity = entities_of(arguments)[i];
        if (!(entity & SS_KIND) || !holds(entities_of(error), error->entity_count, entity)) continue;
        quotes = true, invented |= !HAS(run->values, entity);
    }
    if (quotes) candidate->features |= BIT(MISUSE);
    set_if(candidate, BIT(BAD_ARGUMENT), invented && candidate->index > 1);
}

int ss_observe_call(ss_candidates *run, uint64_t span_id, uint64_t agent_span, uint32_t agent, uint32_t turn,
                    uint32_t tool, unsigned flags, uint32_t fingerprint, const char *error,
                    size_t error_length, const char *arguments, size_t arguments_length, const char *result,
                    size_t result_length) {
    ss_candidate *candidate = ss_latest_candidate(run, agent_span, agent);
    if (flags & SS_INFERRED_CALL) {
        if (!candidate || candidate->has_call_spans) return -1;
        span_id = candidate->span_id;
    } else {
        if (!candidate || candidate->turn != turn)
            candidate = begin_turn(run, span_id, agent_span, agent, turn);
        candidate->has_call_spans = true;
    }
    ss_digest asked, answer, told;
    ss_load_digest(arguments, arguments_length, &asked);
    const bool answered = ss_load_digest(result, result_length, &answer);
    const ss_digest *failure = ss_load_digest(error, error_length, &told) ? &told : &answer;
    /* A long result that has an error in it, and no flag, has still brought the agent something. */
    if (!fingerprint || (failure == &answer && answer.words > ERROR_WORDS)) failure = NULL;

    uint64_t sketch[COUNT(candidate->arguments)] = {0};
    for (unsigned i = 0; i < SS_MIN(asked.term_count, SKETCHED_TERMS); i++) ADD(sketch, asked.hashes[i]);
    for (unsigned i = 0; i < SS_MIN(asked.entity_count, SKETCHED_TERMS); i++)
        ADD(sketch, entities_of(&asked)[i]);
    const bool stands_for_turn = !(candidate->features & (failure ? BIT(UNRECOVERED) : BIT(CALLS)));
    if (!failure) note_success(run, tool, sketch);
    if (stands_for_turn) {
        candidate->call_span_id = span_id;
        candidate->tool = tool;
        memcpy(candidate->arguments, sketch, sizeof sketch);
        if (failure) {
            note_error(run, candidate, fingerprint, flags);
            read_quotes(run, candidate, failure, &asked);
            set_if(candidate, BIT(MALFORMED), failure->entity_flags & SS_TELLS_OF_FORMAT);
        }
    }
    candidate->features = (candidate->features & ~WITHOUT_CALL) | BIT(CALLS);
    const bool brief = asked.words < LONG_CALL_WORDS;
    if (!brief) ss_excuse_constants(candidate, &asked);
    const unsigned kinds = ss_read_model_text(run, candidate, &asked, brief);
    if (kinds & 1u << SS_LONG_VALUE && brief && !failure) candidate->features |= BIT(UNSOURCED_ARGUMENT);
    ss_follow_entities(run, candidate, &asked, false);
    if (answered) {
        const uint32_t call = (uint32_t)mix(asked.exact ^ tool, answer.masked) | 1;
        if (note_action(run, candidate, call) && !failure) {
            /* Something new came back, so any loop is over: it was a wait, or the agent found its way out. */
            EACH_CANDIDATE(earlier) { earlier->features &= ~(BIT(STARTS_LOOP) | BIT(PASSES_BACK)); }
        }
        if (call == run->first_call) note_restart(run, candidate);
        if (!run->first_call) run->first_call = call;
        ss_read_source(run, &answer, run->this_turn, run->turns + 1);
    } else if (failure) {
        ss_read_source(run, failure, run->this_turn, run->turns + 1);
    } else {
        run->trusted_turn = run->turns + 1;
    }
    return stands_for_turn ? (int)(candidate - run->kept) : -1;
}
