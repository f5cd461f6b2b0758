/* The drift kernel: bit-packed bipolar hypervectors. See docs/kernels.md. */
#pragma once
#include "text/text.h"

#define SS_DIMENSIONS 10240
#define SS_TOPIC_TURNS 6
#define SS_ANCHOR_VECTORS 6

/* A set bit is +1 and a clear bit is -1. */
typedef struct {
    uint64_t bits[160];
} ss_vector;

/* Call once, before the others. */
void ss_seed_vectors(void);

/* The product, dimension by dimension. It resembles neither input, and binding again undoes it. */
void ss_bind(const ss_vector *a, const ss_vector *b, ss_vector *bound);

/* The majority of up to 255 vectors, dimension by dimension. It resembles each of them. */
void ss_bundle(const ss_vector *const *vectors, size_t count, ss_vector *bundle);

/* The bundle of up to 255 terms' own vectors. */
void ss_encode(const uint32_t *terms, size_t count, ss_vector *encoded);

/* The cosine: 1 if equal, about 0 if unrelated. */
double ss_similarity(const ss_vector *a, const ss_vector *b);

/* 0 for texts on one subject, up to 1 for unrelated ones. 0 if either has no terms. */
double ss_drift(const char *anchor, size_t anchor_length, const char *text, size_t text_length);

/* What an agent is about: its recent turns, and an anchor made of the task and all turns before those.
   storage.h allocates the vectors as they are needed. */
typedef struct {
    ss_vector *recent; /* Two for each turn: the model's output, and its first tool call. */
    /* Five bit planes of a saturating counter for each dimension, of which the last is its sign.
       Then the user's latest message after the task, if `requested`. */
    ss_vector *anchor;
    uint8_t recent_count, anchor_count;
    uint8_t terms[12]; /* How many each of `recent` holds. */
    uint32_t turns, all_turns; /* Since the last message from the user, and in all. */
    double closest; /* The greatest similarity that recent turns have had to the anchor. */
    uint8_t anchored, requested, adrift;
} ss_topic;

/* Move the anchor towards a user's message. */
void ss_topic_add_user_input(ss_topic *topic, const ss_digest *message);

/* Begin a turn with the model's output. */
void ss_topic_add_output(ss_topic *topic, const ss_digest *reply);

/* Add a tool call to the turn. */
void ss_topic_add_call(ss_topic *topic, const ss_digest *arguments, const ss_digest *result);

/* The drift of recent turns from the anchor or, if worse, from the nearest policy. Negative if unknown.
   Sets `adrift` to 1 if they have left the anchor, 2 if they have left every policy, and else 0. */
double ss_topic_drift(ss_topic *topic, const ss_vector *policies, size_t policy_count);
