/* The stability kernel's Lyapunov energy. See docs/kernels.md. */
#pragma once
#include <stddef.h>

/* The stall signals that a step can show. Those before SS_PROGRESS add to the energy, each by its weight. */
#define SS_REPEAT 0 /* The same error, or the same call and result, with nothing new done since. */
#define SS_RELAPSE 1 /* The same error again, after something new. */
#define SS_RECHECK 2 /* The same call and result again, after something new. */
#define SS_FLOUNDER 3 /* One more error in a row, with little that is new in it. */
#define SS_REFUSAL 4 /* A new attempt that fails with an error text that was seen before. */
#define SS_REREAD 5 /* Another call, with a sizeable result that was all seen before. */
#define SS_SAME_RESULT 6 /* A sizeable result that is, digits aside, one that came before. */
#define SS_RUT 7 /* One more result in a row that was mostly seen before. */
#define SS_FALSE_START 8 /* An old result, for an agent that has found little so far. */
/* Sizeable arguments and their result, both mostly seen before: an edit undone or redone. */
#define SS_REWRITE 9
#define SS_RESTATE 10 /* Model text that was seen before, and led to nothing new. */
/* The rest are signals of progress. Each takes away a share of the energy. */
#define SS_PROGRESS 11 /* A sizeable result that is nearly all new. */
#define SS_CHANGE 12 /* A new answer to a call that was made before, or a new message from the user. */
#define SS_ACTION 13 /* A call that was not made before. */
#define SS_TIME 14 /* Any attempt at all, so that old energy fades. */
#define SS_SIGNALS 15

typedef struct {
    float amounts[15]; /* Of each signal, from 0 to 1. */
    float floor; /* The least that the energy can be after this step. */
} ss_evidence;

/* The same signals are summed on two time scales, and the energy is the greater sum. */
typedef struct {
    double acute, chronic;
} ss_pair;

/* For each signal. bench/fit.py fits them. */
extern const ss_pair ss_default_weights[15];

/* Move both sums on by one step, and return the energy. */
double ss_next_energy(ss_pair *sums, const ss_evidence *evidence, const ss_pair *weights);

/* The least energy after this many stale steps in a row: by default four warn, and seven are unstable. */
double ss_streak_energy(double streak);

/* For fitting: the energy after each of many steps. It starts from 0 wherever `starts` is not 0. */
void ss_energies(const ss_evidence *steps, const unsigned char *starts, size_t count, const ss_pair *weights,
                 double *energies);
