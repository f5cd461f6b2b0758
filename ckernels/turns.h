/* What a model call shows of an agent's stability. Each function returns the agent's state. */
#pragma once
#include "stability.h"

/* Tokens are 0 if unknown. Texts are stored digests, of length 0 if unknown. */
int ss_turn(ss_agent *agent, uint64_t span_id, int64_t input, int64_t output,
                    unsigned flags, const char *error, size_t error_length, const char *heard,
                    size_t heard_length, const char *said, size_t said_length);
