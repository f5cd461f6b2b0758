#include "agent/provenance.h"

#include "agent/candidates_inline.h"

void ss_read_source(ss_candidates *run, const ss_digest *text, uint64_t *recent, uint32_t reader) {
    for (unsigned i = 0; i < text->term_count; i++) {
        ADD(run->terms, text->hashes[i]);
        add(recent, SMALL_SET, text->hashes[i]);
    }
    for (const uint32_t *entity = entities_of(text); entity < entities_of(text) + text->entity_count;
         entity++) {
        if (*entity & SS_KIND) ADD(run->values, *entity);
        else ADD(run->terms, *entity);
    }
    if (text->entity_flags & SS_MORE_VALUES) run->trusted_turn = reader;
    if (text->entity_flags & SS_HAS_MEDIUM) run->after_image = reader;
}

/* When the list is full, a long value replaces a short one, and a short value replaces a name. */
static void note_unsourced(ss_candidate *candidate, uint32_t entity) {
    uint32_t *weakest = candidate->unsourced;
    for (uint32_t *kept = candidate->unsourced; kept < candidate->unsourced + COUNT(candidate->unsourced);
         kept++) {
        if (!*kept) {
            *kept = entity;
            return;
        }
        if ((*kept & SS_KIND) < (*weakest & SS_KIND)) weakest = kept;
    }
    if ((*weakest & SS_KIND) < (entity & SS_KIND)) *weakest = entity;
}

unsigned ss_read_model_text(ss_candidates *run, ss_candidate *candidate, const ss_digest *text, int noted) {
    unsigned kinds = 0;
    for (const uint32_t *entity = entities_of(text); entity < entities_of(text) + text->entity_count;
         entity++) {
        const unsigned kind = *entity & SS_KIND;
        const bool fresh = kind == SS_NAME ? !HAS(run->terms, *entity) : ADD(run->values, *entity);
        if (!fresh || kind == SS_DERIVED || candidate->index == 1 || candidate->index == run->trusted_turn)
            continue;
        kinds |= 1u << kind;
        if (noted) note_unsourced(candidate, *entity);
    }
    for (const uint32_t *term = text->hashes; term < text->hashes + text->term_count; term++) {
        ADD(run->this_turn, *term);
        ADD(run->terms, *term);
    }
    return kinds;
}

void ss_follow_entities(ss_candidates *run, const ss_candidate *author, const ss_digest *text,
                        int replaces_answer) {
    if (!text->entity_count && !replaces_answer) return;
    uint64_t here[64] = {0};
    for (unsigned i = 0; i < text->entity_count; i++) ADD(here, entities_of(text)[i]);
    EACH_CANDIDATE(candidate) {
        if (replaces_answer) candidate->features &= ~WHILE_IN_ANSWER;
        for (const uint32_t *entity = candidate->unsourced;
             entity < candidate->unsourced + COUNT(candidate->unsourced) && *entity; entity++) {
            if (!HAS(here, *entity)) continue;
            const unsigned kind = *entity & SS_KIND;
            candidate->features |= BIT(IN_ANSWER) | (kind == SS_LONG_VALUE ? BIT(LONG_IN_ANSWER) : 0);
            if (kind != SS_NAME && candidate != author) candidate->features |= BIT(CARRIED);
        }
    }
}

void ss_excuse_constants(ss_candidate *candidate, const ss_digest *arguments) {
    unsigned kept = 0;
    for (unsigned i = 0; i < COUNT(candidate->unsourced) && candidate->unsourced[i]; i++) {
        const uint32_t entity = candidate->unsourced[i];
        candidate->unsourced[i] = 0;
        if (!holds(entities_of(arguments), arguments->entity_count, entity))
            candidate->unsourced[kept++] = entity;
    }
    if (!kept) candidate->features &= ~WHILE_IN_ANSWER;
}
