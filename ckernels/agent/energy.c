#include "agent/energy.h"

#include "hash_inline.h"

_Static_assert(sizeof(ss_evidence) == (SS_SIGNALS + 1) * sizeof(float), "one amount a signal");

/* However many signals they show, fewer than four steps cannot be unstable at the default threshold. */
static const double STEEPEST_RISE = 3.3;

const ss_pair ss_default_weights[SS_SIGNALS] = {
    [SS_REPEAT] = {1.029, 0.078},   [SS_RELAPSE] = {0, 0.834},     [SS_RECHECK] = {0, 1.08},
    [SS_FLOUNDER] = {1.123, 0.119}, [SS_REFUSAL] = {1.72, 0},      [SS_REREAD] = {1.348, 1.024},
    [SS_SAME_RESULT] = {0, 0.928},  [SS_RUT] = {1.89, 0},          [SS_FALSE_START] = {1.656, 0},
    [SS_REWRITE] = {0, 0.544},      [SS_RESTATE] = {0.052, 0.006}, [SS_PROGRESS] = {0.412, 0.158},
    [SS_CHANGE] = {0.585, 0.282},   [SS_ACTION] = {0.165, 0.003},  [SS_TIME] = {0.128, 0.021},
};

double ss_next_energy(ss_pair *sums, const ss_evidence *evidence, const ss_pair *weights) {
    ss_pair kept = *sums, rise = {0, 0};
    for (int signal = 0; signal < SS_PROGRESS; signal++) {
        rise.acute += weights[signal].acute * evidence->amounts[signal];
        rise.chronic += weights[signal].chronic * evidence->amounts[signal];
    }
    for (int signal = SS_PROGRESS; signal < SS_SIGNALS; signal++) {
        kept.acute *= 1 - weights[signal].acute * evidence->amounts[signal];
        kept.chronic *= 1 - weights[signal].chronic * evidence->amounts[signal];
    }
    sums->acute = SS_MAX(kept.acute + SS_MIN(rise.acute, STEEPEST_RISE), evidence->floor);
    sums->chronic = kept.chronic + SS_MIN(rise.chronic, STEEPEST_RISE);
    return SS_MAX(sums->acute, sums->chronic);
}

double ss_streak_energy(double streak) { return streak < 4 ? streak : 9 + (streak - 4) / 3; }

void ss_energies(const ss_evidence *steps, const unsigned char *starts, size_t count, const ss_pair *weights,
                 double *energies) {
    ss_pair sums = {0, 0};
    for (size_t i = 0; i < count; i++) {
        if (starts[i]) sums = (ss_pair){0, 0};
        energies[i] = ss_next_energy(&sums, steps + i, weights);
    }
}
