/* The parts of an agent's state that only text needs. They start empty and grow to 56 KB. */
#pragma once
#include "agent/stability.h"

/* Make room for a step with this many bytes of digests. Returns 0 if there is no memory for that. */
int ss_make_room(ss_agent *agent, size_t digest_bytes, int has_user_input, int has_output);

/* Make `copy` an agent with the same history, which goes on alone. Returns 0 if there is no memory. */
int ss_copy_agent(ss_agent *copy, const ss_agent *agent);

/* Count bytes that are held for an agent, until it is released. */
void ss_hold(ss_agent *agent, int64_t bytes);

/* Free what an agent has grown. The meter is an argument so that Python's finalizer keeps it alive. */
void ss_release(ss_meter *meter, ss_agent *agent);
