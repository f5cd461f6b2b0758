#include "agent/stability.h"

#include "agent/agent_inline.h"

static const double CALM = 0.1;

void ss_advance(ss_agent *agent, uint32_t *count) {
    ++*count;
    if (!agent->state) agent->energy = agent->energy < CALM ? 0 : agent->energy / 2;
    agent->resumed = agent->waits = false;
    agent->stale_steps = 0;
    if (count == &agent->progress.messages) return; /* What an agent is told is no news to the others. */
    agent->team_advances += agent->team_advances == agent->team->advances;
    agent->team->advances++;
}

ss_novelty ss_read(ss_agent *agent, const ss_digest *text, uint32_t channel) {
    /* What was compacted away may be read again. */
    const ss_novelty found = ss_recall(&agent->memory, text, channel + CHANNELS * agent->compactions);
    if (found.novelty >= 0) {
        const double words = SS_MIN(text->words, 1000);
        agent->turn_words += words;
        agent->turn_new_words += words * found.novelty;
    }
    return found;
}

unsigned ss_signals(const ss_agent *agent, unsigned signals) {
    const ss_team *team = agent->team;
    const bool spent = team->tokens > team->token_budget || tokens_of(agent) > agent->rules->token_budget ||
                       team->turns > team->turn_budget || agent->turns > agent->rules->turn_budget;
    return signals | (spent ? SS_OVER_BUDGET : 0) | (agent->state ? SS_FLAGGED : 0);
}
