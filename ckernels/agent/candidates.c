#include "agent/candidates.h"

#include <math.h>

#include "agent/candidates_inline.h"

enum { KEPT_NEWEST = 4 };

static double score_of(const ss_candidates *run, const ss_candidate *candidate) {
    /* Earlier turns are likelier, but a tool that never works again is as telling late as early. */
    const uint32_t position = candidate->features & BIT(STAYS_BROKEN) ? 1 : SS_MIN(candidate->index, SS_LATE);
    double score = run->weights[SS_FEATURE_COUNT] * log(position);
    for (uint64_t features = candidate->features; features; features &= features - 1)
        score += run->weights[__builtin_ctzll(features)];
    return score;
}

double ss_odds(const ss_candidates *run, const ss_candidate *candidate) {
    return exp(score_of(run, candidate));
}

ss_candidate *ss_candidate_at(ss_candidates *run, uint32_t index) {
    EACH_CANDIDATE(candidate) {
        if (candidate->index == index) return candidate;
    }
    return NULL;
}

ss_candidate *ss_latest_candidate(ss_candidates *run, uint64_t agent_span, uint32_t agent) {
    ss_candidate *latest = NULL;
    EACH_CANDIDATE(candidate) {
        if (candidate->agent_span == agent_span && candidate->agent == agent &&
            (!latest || candidate->index > latest->index))
            latest = candidate;
    }
    return latest;
}

/* The score that a turn would gain if one of its unsourced values later appeared in the answer. */
static double possible_gain(const ss_candidates *run, const ss_candidate *candidate) {
    unsigned kind = SS_NAME;
    for (unsigned i = 0; i < COUNT(candidate->unsourced); i++)
        kind = SS_MAX(kind, candidate->unsourced[i] & SS_KIND);
    if (kind == SS_NAME || candidate->features & BIT(CARRIED)) return 0;
    return run->weights[SS_FEATURE_CARRIED] +
           (kind == SS_LONG_VALUE) * run->weights[SS_FEATURE_LONG_IN_ANSWER];
}

/* Free the slot of the least likely turn, and add its odds to its agent's total.
   The newest few turns are spared, because later steps can still add features to them. */
static ss_candidate *make_room(ss_candidates *run) {
    ss_candidate *least = run->kept;
    double lowest = INFINITY;
    EACH_CANDIDATE(candidate) {
        if (candidate->index + KEPT_NEWEST > run->turns) continue;
        const double score = score_of(run, candidate) + possible_gain(run, candidate);
        if (score < lowest) least = candidate, lowest = score;
    }
    ss_dropped *dropped = run->dropped;
    while (dropped < run->dropped + COUNT(run->dropped) - 1 && dropped->odds > 0 &&
           dropped->agent != least->agent)
        dropped++;
    dropped->agent = dropped->odds > 0 && dropped->agent != least->agent ? UINT32_MAX : least->agent;
    dropped->odds += (float)ss_odds(run, least);
    return least;
}

ss_candidate *ss_next_slot(ss_candidates *run) {
    ss_candidate *candidate = run->turns < run->slots ? run->kept + run->turns : make_room(run);
    run->turns += run->turns < UINT32_MAX - KEPT_NEWEST;
    run->newest = (uint32_t)(candidate - run->kept);
    return candidate;
}
