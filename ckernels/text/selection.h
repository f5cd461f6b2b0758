/* The decimation kernel's choice of which turns of a history to keep. See docs/kernels.md. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Who wrote a text. */
#define SS_FROM_TOOL 0
#define SS_FROM_SPEAKER 1 /* A user or a model. */
#define SS_FROM_CALL 2

/* A turn's claim to stay. */
#define SS_OPTIONAL 0
#define SS_PREFERRED 1 /* Before any other, if it fits. */
#define SS_KEPT 2

/* Raise to SS_KEPT the claims of the turns that are worth most, and whose costs add up to at most `room`.
   Turns that are already kept take no room. The texts lie end to end in `points`, in order of turn. Each has
   its length, its size from `ss_utf8_sizes`, and two numbers in `layout`: its turn and its source.
   Returns 0, or -1 if memory ran out or a text has 2^30 characters or more. */
int ss_select(const uint32_t *points, const uint32_t *lengths, const uint32_t *sizes, const uint32_t *layout,
              size_t text_count, const int64_t *costs, uint8_t *claims, size_t turn_count, int64_t room);
