/* What the messages of a turn show of an agent's stability. For turns.c. Each returns stall signals. */
#pragma once
#include "agent/stability.h"

unsigned ss_read_user_input(ss_agent *agent, const ss_digest *message, unsigned flags);

/* `is_prompted`: the turn has user input, or is the last request again. */
unsigned ss_read_reply(ss_agent *agent, const ss_digest *reply, int is_prompted);
