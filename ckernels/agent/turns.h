/* What a model call shows of an agent's stability. */
#pragma once
#include "agent/stability.h"

/* Returns the turn's stall signals. Tokens are 0 if unknown. Texts are stored digests, of length 0 if
 * unknown. */
unsigned ss_turn(ss_agent *agent, uint64_t span_id, int64_t input_tokens, int64_t output_tokens,
                 unsigned flags, const char *user_input, size_t user_input_length, const char *output,
                 size_t output_length);
