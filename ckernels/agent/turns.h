/* What a model call shows of an agent's stability. Each function returns the agent's state. */
#pragma once
#include "agent/stability.h"

/* Tokens are 0 if unknown. Texts are stored digests, of length 0 if unknown. */
int ss_turn(ss_agent *agent, uint64_t span_id, int64_t input_tokens, int64_t output_tokens, unsigned flags,
            const char *error, size_t error_length, const char *user_input, size_t user_input_length,
            const char *output, size_t output_length);
