#include "agent/stability.h"

#include "agent/agent_inline.h"

enum { FAILURES = sizeof(((ss_agent *)0)->failures) / sizeof(ss_failure), LONG_WAIT_POLLS = 20 };
static const double CALM = 0.01;

/* A cause whose part of the energy has fallen this low is over, and its next signal is a new onset. */
static bool is_over(const ss_cause *cause) { return cause->energy < 1; }

void ss_charge(ss_agent *agent, int cause, int signal, double amount, const ss_position *onset) {
    if (amount <= 0) return;
    if (agent->resumed && (cause == SS_CALLS || cause == SS_OUTPUT)) cause = SS_DELEGATION;
    ss_cause *part = agent->causes + cause;
    if (!(agent->charged >> cause & 1)) {
        if (is_over(part)) *part = (ss_cause){.energy = part->energy, .onset = *onset};
        part->steps++;
    }
    const ss_pair weight = agent->rules->weights[signal];
    part->energy += amount * SS_MAX(SS_MAX(weight.acute, weight.chronic), agent->streak > 0);
    agent->charged |= (uint8_t)(1u << cause);
    agent->evidence.amounts[signal] = (float)amount;
}

void ss_inform_team(ss_agent *agent) {
    agent->team_advances += agent->team_advances == agent->team->advances;
    agent->team->advances++;
}

int ss_team_advanced(ss_agent *agent) {
    const bool advanced = agent->team_advances != agent->team->advances;
    agent->team_advances = agent->team->advances;
    return advanced;
}

void ss_advance(ss_agent *agent, int signal, double amount) {
    agent->evidence.amounts[signal] = (float)amount;
    agent->streak = agent->waited_seconds = 0;
    agent->polls = 0;
    agent->resumed = false;
    agent->advanced_this_turn = true;
    agent->advances++;
    ss_inform_team(agent);
}

static bool is_same(const ss_failure *failure, uint64_t signature, uint64_t exactly) {
    return failure->times && (failure->signature == signature || failure->exactly == exactly);
}

int ss_fail(ss_agent *agent, uint64_t signature, uint64_t exactly, int specific, double amount) {
    unsigned index = 0;
    while (index < FAILURES - 1 && !is_same(agent->failures + index, signature, exactly)) index++;
    ss_failure failure = agent->failures[index];
    const bool known = is_same(&failure, signature, exactly);
    const bool retry = known && failure.advances == agent->advances;
    /* After a new attempt, even a changed number is a different failure. */
    const bool relapse = known && !retry && specific && failure.exactly == exactly;
    if (retry || relapse) {
        /* A relapse long after is a trouble of its own, and does not date from the first. */
        if (relapse && is_over(agent->causes + SS_ERRORS) && agent->here.turn > failure.first.turn + 4)
            failure = (ss_failure){.signature = signature, .first = agent->here};
        if (retry) agent->streak += amount;
        /* Providers fail for a while and come back, so a model's errors count by their streak alone. */
        ss_charge(agent, SS_ERRORS, retry ? SS_REPEAT : SS_RELAPSE, agent->here.tool ? amount : 0.4 * amount,
                  &failure.first);
        agent->causes[SS_ERRORS].steps = SS_MAX(agent->causes[SS_ERRORS].steps, failure.times + 1);
    } else {
        failure = (ss_failure){.signature = signature, .first = agent->here};
    }
    failure.exactly = exactly;
    failure.advances = agent->advances;
    failure.times++;
    memmove(agent->failures + 1, agent->failures, index * sizeof failure);
    agent->failures[0] = failure;
    return retry || relapse;
}

ss_novelty ss_read(ss_agent *agent, const ss_digest *text, uint32_t channel) {
    const ss_novelty found = ss_recall(&agent->memory, text, channel);
    if (found.novelty >= 0) {
        const double words = SS_MIN(text->words, 1000);
        agent->turn_words += words;
        agent->turn_new_words += words * found.novelty;
    }
    return found;
}

/* Share the stall out among its causes, and return a bit for each that has a good part of it. */
static unsigned apportion(ss_agent *agent) {
    static const int STALLS[] = {SS_ERRORS, SS_DELEGATION, SS_CALLS, SS_OUTPUT};
    double sum = 0;
    for (unsigned i = 0; i < 4; i++) sum += agent->causes[STALLS[i]].energy;
    unsigned large = 0;
    for (unsigned i = 0; i < 4 && sum > 0; i++) {
        ss_cause *cause = agent->causes + STALLS[i];
        large |= (unsigned)(cause->energy >= sum / 4) << STALLS[i];
        cause->energy *= agent->stall / sum;
    }
    return large;
}

int ss_settle(ss_agent *agent) {
    const ss_rules *rules = agent->rules;
    agent->evidence.floor = (float)ss_streak_energy(agent->streak);
    unsigned stalls = 0;
    if (agent->stall > 0 || agent->charged) {
        const double most = 2 * rules->unstable_energy; /* So that an agent can recover from any depth. */
        const double stall = ss_next_energy(&agent->sums, &agent->evidence, rules->weights);
        agent->sums = (ss_pair){SS_MIN(agent->sums.acute, most), SS_MIN(agent->sums.chronic, most)};
        agent->stall = SS_MIN(stall, most);
        if (agent->stall < CALM) agent->sums.acute = agent->sums.chronic = agent->stall = 0;
        stalls = apportion(agent);
        agent->charged = 0;
    }
    const double spiral = SS_MAX(ss_spiral_energy(&agent->growth), ss_streak_energy(agent->overflows));
    const bool long_wait = agent->polls >= LONG_WAIT_POLLS && agent->waited_seconds > rules->patience_seconds;
    const double before = agent->energy, energy = agent->energy = SS_MAX(agent->stall, spiral);

    /* High energy is unstable unless it is falling. Once unstable, it stays so until it is no longer high. */
    const bool high = energy >= rules->unstable_energy && (energy >= before || agent->state == 2);
    const bool spent =
        agent->team->tokens > agent->team->token_budget || tokens_of(agent) > rules->token_budget;
    const double bar = high ? rules->unstable_energy : rules->warning_energy;
    agent->holding &= ~0u << SS_DRIFT;
    agent->holding |= (agent->stall >= bar ? stalls : 0) | (unsigned)(spiral >= bar) << SS_SPIRAL;
    if (long_wait && !(agent->holding & ~(~0u << SS_BUDGET))) {
        agent->holding |= 1u << SS_CALLS;
        agent->causes[SS_CALLS].onset = agent->wait_began;
    }
    if (spent) {
        agent->holding |= 1u << SS_BUDGET;
        if (!agent->causes[SS_BUDGET].steps)
            agent->causes[SS_BUDGET] = (ss_cause){.onset = agent->here, .steps = 1};
    }

    agent->state = !agent->holding ? 0 : high || spent ? 2 : 1;
    if (agent->state) {
        const ss_position *onset = &agent->causes[__builtin_ctz(agent->holding)].onset;
        agent->wasted += tokens_of(agent) - SS_MAX(onset->tokens_before, agent->wasted_until);
        agent->wasted_until = tokens_of(agent);
    }
    return agent->state;
}
