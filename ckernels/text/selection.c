#include "text/selection.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "text/ascii_inline.h"
#include "text/batch_inline.h"
#include "text/wide.h"

enum { TURN, SOURCE, LAYOUT };
enum { LEAST_SLOTS = 1 << 10, MOST_SLOTS = 1 << 21, BYTES_A_SLOT = 4, TRIALS = 4 };

/* By shape: how likely a term is to be copied into a later call. */
static const float PLAIN = 0.005f, NUMBER = 0.3f, IDENTIFIER = 1;
/* By source: how much a mention counts, and how much it says about what the agent is working on. */
static const float MENTION[] = {1, 4, 10}, FOCUS[] = {0.01f, 0.3f, 1};
static const float FOCUS_MEMORY = 0.9f, LEAST_RELEVANCE = 0.03f, BAR_STEP = 0.8f;

typedef struct {
    uint32_t hash;
    uint32_t seen_in; /* The last text, or later the last turn, that had it. */
    uint32_t texts; /* How many have it. */
    float shape, focus, rarity;
} Term;

typedef struct {
    size_t first, end; /* Its stretch of `mentions`. */
    float gain; /* If it were the first to be picked. */
    float price; /* The power of its cost that this trial goes by. */
    float bound; /* An upper bound: its gain for its cost when last worked out, which can only fall. */
    uint8_t given, claim; /* Its claim as the caller gave it, and in this trial. */
} Turn;

typedef struct {
    uint32_t *slots; /* A hash table of indexes into `terms`, which count from 1. */
    uint32_t mask, term_count, most_terms, text;
    Term *terms;
    float *worth, *uncovered; /* By term. */
    float *rarities; /* By how many texts have a term. */
    uint32_t *mentions; /* Each text's distinct terms, newest text first. */
    size_t count, *ends; /* Where each text's mentions end. */
    Turn *turns;
    uint32_t *pairs; /* Room for one text's Han, */
    char *rest; /* and for the rest of it. */
    size_t turn_count;
} Index;

/* Whether a term is new cannot be foreseen, so nothing here branches on that. */
SS_INLINE void mention(Index *index, uint32_t hash, float shape, float focus) {
    uint32_t slot = hash & index->mask, id;
    index->terms[0].hash = hash; /* So that an empty slot ends the search as a match does. */
    while (index->terms[id = index->slots[slot]].hash != hash) slot = (slot + 1) & index->mask;
    if (index->term_count == index->most_terms && !id) return;
    const uint32_t next = index->term_count + 1, is_new = !id;
    index->terms[next] = (Term){.hash = hash, .shape = shape};
    index->slots[slot] = id |= next & -is_new;
    index->term_count += is_new;
    Term *term = index->terms + id;
    const bool fresh = term->seen_in != index->text;
    index->mentions[index->count] = id;
    index->count += fresh, term->texts += fresh;
    term->seen_in = index->text;
    if (shape > PLAIN) term->shape = SS_MAX(term->shape, shape), term->focus = SS_MAX(term->focus, focus);
}

SS_INLINE bool is_in_word(char c) { return (unsigned)((c | 0x20) - 'a') < 26 || is_digit(c) || c & 0x80; }

/* The one character, besides underscores, between the word that ends at `at` and the next. Else a space. */
SS_INLINE char joint_after(const char *text, size_t length, size_t at) {
    char joint = '_';
    if (at == length || text[at] == ' ' || is_in_word(text[at])) return ' ';
    for (; at < length && text[at] != ' ' && !is_in_word(text[at]); at++) {
        if (text[at] == '_') continue;
        if (joint != '_') return ' ';
        joint = text[at];
    }
    return at < length && text[at] != ' ' ? joint : ' ';
}

/* Of a word that stands alone. 0 if it is too short to matter. */
SS_INLINE float shape_of(Word word, const char *text, size_t length) {
    const char *letters = text + word.start;
    if (word.flags & SS_DIGITS) return word.length < 3 ? 0 : is_digit(*letters) ? NUMBER : IDENTIFIER;
    if (!(word.flags & SS_TOPICAL)) return 0;
    if (word.start + 9u > length) return PLAIN;
    /* Only capitals have the bit 0x40 without 0x20 or 0x80. Eight letters are enough to tell camelCase. */
    const uint64_t rest = load64(letters + 1) << 8 * (9 - SS_MIN(word.length, 9));
    return rest << 1 & ~(rest << 2) & ~rest & EACH_BYTE(0x80) ? IDENTIFIER : PLAIN;
}

/* Words joined by `_` or `-` are one name, and names joined by `.` or `/` are also one path. */
SS_INLINE void read_words(Index *index, const char *text, size_t length, float focus) {
    ss_batch batch;
    uint32_t name = 0, path = 0;
    for (size_t offset = 0; offset < length;) {
        ss_read_batch(text, length, &offset, &batch);
        for (size_t i = 0; i < batch.count; i++) {
            const Word word = word_at(&batch, i);
            const char joint = joint_after(text, length, (size_t)word.start + word.length);
            const bool compound = name || (word.start && text[word.start - 1] == '_');
            const bool path_goes_on = joint == '.' || joint == '/';
            name = compound ? (uint32_t)mix(name, word.hash) : word.flags & SS_GLYPH ? word.stem : word.hash;
            if (joint == '_' || joint == '-') continue;
            const float shape = compound ? IDENTIFIER : shape_of(word, text, length);
            if (path || path_goes_on) path = (uint32_t)mix(path, name);
            if (shape > 0) mention(index, name, shape, focus);
            if (path && !path_goes_on) mention(index, path, IDENTIFIER, focus), path = 0;
            name = 0;
        }
    }
}

static void read_terms(Index *shared, const uint32_t *points, size_t length, float focus) {
    Index index = *shared; /* A copy, which the compiler can keep in registers. */
    const ss_parted parted = ss_part_han(points, length, index.pairs, index.rest);
    for (size_t at = 0; at < parted.pairs; at++) mention(&index, hash32(index.pairs[at]), PLAIN, 0);
    read_words(&index, index.rest, parted.rest, focus);
    *shared = index;
}

/* Newest first, so that it is the oldest terms that a full table leaves out. */
static void read_texts(Index *index, const uint32_t *end, const uint32_t *lengths, const uint32_t *layout,
                       size_t text_count) {
    for (size_t text = text_count; text--;) {
        const uint32_t *about = layout + LAYOUT * text;
        Turn *turn = index->turns + about[TURN];
        if (!turn->end) turn->first = index->count;
        const float fading = powf(FOCUS_MEMORY, (float)(index->turn_count - 1 - about[TURN]));
        index->text++;
        read_terms(index, end -= lengths[text], lengths[text], FOCUS[about[SOURCE]] * fading);
        turn->end = index->ends[text] = index->count;
    }
    const float unique = logf((float)text_count + 1);
    for (size_t texts = 1; texts <= text_count; texts++) index->rarities[texts] = unique - logf((float)texts);
    for (Term *term = index->terms + 1; term <= index->terms + index->term_count; term++) {
        term->rarity = index->rarities[term->texts];
        term->focus *= term->rarity * (float)(term->texts > 1);
        term->seen_in = UINT32_MAX;
    }
}

/* The TF-IDF likeness of a turn to what the agent has lately been naming. */
static float relevance_of(const Index *index, const Turn *turn) {
    float shared = 0, all = 1;
    for (size_t at = turn->first; at < turn->end; at++) {
        const Term *term = index->terms + index->mentions[at];
        shared += term->focus, all += term->rarity;
    }
    return LEAST_RELEVANCE + shared / sqrtf(all);
}

/* Give each term its worth, and leave each turn with one mention of each of its terms. */
static void weigh(Index *index, const uint32_t *layout, size_t text_count) {
    size_t at = 0, kept = 0;
    float standing = 0;
    memset(index->worth, 0, (index->term_count + 1) * sizeof *index->worth);
    for (size_t text = text_count; text--;) {
        const uint32_t *about = layout + LAYOUT * text;
        Turn *turn = index->turns + about[TURN];
        if (text + 1 == text_count || about[LAYOUT + TURN] != about[TURN]) {
            standing = relevance_of(index, turn) / (float)(index->turn_count - about[TURN] + 2);
            turn->first = kept;
        }
        const float weight = MENTION[about[SOURCE]] * standing / sqrtf((float)(index->ends[text] - at + 1));
        for (; at < index->ends[text]; at++) {
            const uint32_t id = index->mentions[kept] = index->mentions[at];
            index->worth[id] += weight;
            kept += index->terms[id].seen_in != about[TURN];
            index->terms[id].seen_in = about[TURN];
        }
        turn->end = kept;
    }
    /* The roots give diminishing returns: a term is used again or not, however often it has been. */
    for (uint32_t id = 1; id <= index->term_count; id++) {
        const Term *term = index->terms + id;
        const float weight = index->worth[id];
        index->worth[id] = term->shape * sqrtf(weight * sqrtf(weight * (float)term->texts));
    }
}

static float gain_of(const Index *index, const Turn *turn) {
    float sums[4] = {0}; /* Apart, so that no addition waits for the last. */
    size_t at = turn->first;
    for (; at + 4 <= turn->end; at += 4)
        for (size_t i = 0; i < 4; i++) sums[i] += index->uncovered[index->mentions[at + i]];
    for (; at < turn->end; at++) sums[0] += index->uncovered[index->mentions[at]];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static void keep(Index *index, Turn *turn) {
    turn->claim = SS_KEPT;
    for (size_t at = turn->first; at < turn->end; at++) index->uncovered[index->mentions[at]] = 0;
}

/* Fill the room greedily, by gain over a power of cost. Returns the worth that was gained. */
static float pick(Index *index, const int64_t *costs, int64_t room, float exponent) {
    float total = 0;
    for (size_t at = 0; at < index->turn_count; at++) {
        Turn *turn = index->turns + at;
        turn->claim = turn->given;
        turn->price = powf((float)costs[at] + 1, exponent);
        turn->bound = turn->gain / turn->price;
    }
    /* Each pass takes the turns whose merit reaches a threshold, newest first. It then lowers the
       threshold to just under the best merit that is left. */
    for (float bar = INFINITY, best = 0; best >= 0; bar = best > 1e-9f ? BAR_STEP * best : 0) {
        best = -1;
        for (size_t at = index->turn_count; at--;) {
            Turn *turn = index->turns + at;
            if (turn->claim == SS_KEPT || costs[at] > room) continue;
            if (turn->bound >= bar) {
                const float gain = gain_of(index, turn);
                turn->bound = gain / turn->price;
                if (turn->bound >= bar) total += gain, room -= costs[at], keep(index, turn);
            }
            if (turn->claim != SS_KEPT) best = SS_MAX(best, turn->bound);
        }
    }
    return total;
}

/* No one ranking suits both many small turns and one large one, so try several and keep the best. */
static void choose(Index *index, const int64_t *costs, uint8_t *claims, int64_t room) {
    const size_t worth_size = (index->term_count + 1) * sizeof(float);
    index->uncovered = index->worth + index->term_count + 1;
    memcpy(index->uncovered, index->worth, worth_size);
    for (size_t at = index->turn_count; at--;) {
        if (claims[at] == SS_PREFERRED && costs[at] <= room) claims[at] = SS_KEPT, room -= costs[at];
        if ((index->turns[at].given = claims[at]) == SS_KEPT) keep(index, index->turns + at);
    }
    memcpy(index->worth, index->uncovered, worth_size);
    for (size_t at = 0; at < index->turn_count; at++)
        index->turns[at].gain = gain_of(index, index->turns + at);
    float best = -1;
    for (int trial = 0; trial < TRIALS; trial++) {
        memcpy(index->uncovered, index->worth, worth_size);
        const float gained = pick(index, costs, room, 1 - (float)trial / TRIALS);
        if (gained <= best) continue;
        best = gained;
        for (size_t at = 0; at < index->turn_count; at++) claims[at] = index->turns[at].claim;
    }
}

/* Lay the arrays out in `block`, if there is one, and give the size that it needs. With a block for each,
   malloc would give their pages back to the system after every call. */
static size_t lay_out(Index *index, char *block, size_t text_count, size_t bytes, size_t most_bytes) {
    size_t size = 0;
#define TAKE(array, count) \
    (index->array = block ? (void *)(block + size) : NULL, size += (count) * sizeof *index->array)
    TAKE(turns, index->turn_count);
    TAKE(ends, text_count);
    TAKE(slots, index->mask + (size_t)1);
    TAKE(terms, index->most_terms + (size_t)2);
    TAKE(worth, 2 * (index->most_terms + (size_t)1)); /* With `uncovered`. */
    TAKE(rarities, text_count + 1);
    TAKE(pairs, most_bytes / 3);
    TAKE(mentions, bytes + 1); /* Each takes at least a byte. */
    TAKE(rest, most_bytes);
#undef TAKE
    return size;
}

int ss_select(const uint32_t *points, const uint32_t *lengths, const uint32_t *sizes, const uint32_t *layout,
              size_t text_count, const int64_t *costs, uint8_t *claims, size_t turn_count, int64_t room) {
    size_t length = 0, bytes = 0, most_bytes = 0;
    for (size_t text = 0; text < text_count; text++) {
        if (lengths[text] > UINT32_MAX / 4) return -1; /* Its size may have wrapped around. */
        length += lengths[text], bytes += sizes[text], most_bytes = SS_MAX(most_bytes, sizes[text]);
    }
    uint32_t slots = LEAST_SLOTS;
    while (slots < MOST_SLOTS && slots * BYTES_A_SLOT < bytes) slots *= 2;
    Index index = {.mask = slots - 1, .most_terms = slots / 4 * 3, .turn_count = turn_count};
    char *block = malloc(lay_out(&index, NULL, text_count, bytes, most_bytes));
    if (!block) return -1;
    lay_out(&index, block, text_count, bytes, most_bytes);
    memset(index.turns, 0, turn_count * sizeof *index.turns);
    memset(index.slots, 0, slots * sizeof *index.slots);
    read_texts(&index, points + length, lengths, layout, text_count);
    weigh(&index, layout, text_count);
    choose(&index, costs, claims, room);
    free(block);
    return 0;
}
