/* What a tool call shows of an agent's stability. */
#pragma once
#include "agent/stability.h"

/* Returns the call's stall signals. `tool` is not 0. Texts are stored digests, of length 0 if unknown.
   A call that failed without a result has its error in that place. */
unsigned ss_call(ss_agent *agent, uint64_t span_id, uint32_t tool, unsigned flags, double start_seconds,
                 double end_seconds, const char *arguments, size_t arguments_length, const char *result,
                 size_t result_length);
