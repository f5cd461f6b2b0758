/* Reads the steps of a run, and sets the attribution features of its candidates. */
#pragma once
#include "agent/candidates.h"

/* Flags of a step. */
#define SS_CUT_OFF 1 /* The reply stopped at the output limit. */
/* A tool call that is known from the next turn's input. It is ignored if the turn has tool spans. */
#define SS_INFERRED_CALL 2
#define SS_OUTAGE 4 /* It failed, and the other side is at fault. */
#define SS_MISUSE 8 /* It failed, and the caller is. */

/* Take in a system prompt, which is a source for the turns after it. */
void ss_observe_prompt(ss_candidates *run, const char *prompt, size_t prompt_length);

/* Take in a model call, and return its slot. Digests of length 0 are unknown.
   `fingerprint` is that of its error, and 0 if it did not fail. */
uint32_t ss_observe_turn(ss_candidates *run, uint64_t span_id, uint64_t agent_span, uint32_t agent,
                         uint32_t turn, unsigned flags, uint32_t fingerprint, const char *user_input,
                         size_t user_input_length, const char *output, size_t output_length);

/* Take in a tool call. A turn is described by its failed call, or else by its first.
   Returns the turn's slot if this is that call, and otherwise -1. */
int ss_observe_call(ss_candidates *run, uint64_t span_id, uint64_t agent_span, uint32_t agent, uint32_t turn,
                    uint32_t tool, unsigned flags, uint32_t fingerprint, const char *error,
                    size_t error_length, const char *arguments, size_t arguments_length, const char *result,
                    size_t result_length);
