/* Tracks where the entities in a run came from, to find those that a model made up. It is for features.c. */
#pragma once
#include "agent/candidates.h"

/* Take in what a user or a tool supplied, and add its terms to the set `recent`.
   `reader` is the index of the first turn that can see it. */
void ss_read_source(ss_candidates *run, const ss_digest *text, uint64_t *recent, uint32_t reader);

/* Take in what a model wrote. Returns a bit for each kind of entity in it that has no source.
   With `noted`, the candidate remembers those entities. */
unsigned ss_read_model_text(ss_candidates *run, ss_candidate *candidate, const ss_digest *text, int noted);

/* Flag the turns whose unsourced entities this text uses.
   The latest reply of more than a few words counts as the answer, and replaces the one before. */
void ss_follow_entities(ss_candidates *run, const ss_candidate *author, const ss_digest *text,
                        int replaces_answer);

/* A model chooses the values in a long call, such as the constants of a program. They need no source,
   even if the reply shows them too. */
void ss_excuse_constants(ss_candidate *candidate, const ss_digest *arguments);
