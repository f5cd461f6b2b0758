#include "text/text.h"

#include <stdbool.h>

#include "dispatch_inline.h"
#include "text/ascii_inline.h"
#include "text/batch_inline.h"

enum {
    READ_LIMIT = 4 << 20,
    SHINGLE_WORDS = 4,
    OPENING_WORDS = 12,
    CLOSING_WORDS = 40,
    LAST_BYTES = 400,
    ID_LENGTH = 8,
    TOKEN_LENGTH = 12,
    TERM_FILTER_BITS = 1 << 13
};
enum { MAX_ENTITIES = SS_MAX_VALUES + SS_MAX_NAMES };
#define HEADER offsetof(ss_digest, hashes)
_Static_assert(sizeof(((ss_digest *)0)->hashes) == 4 * (SS_MAX_SHINGLES + SS_MAX_TERMS + MAX_ENTITIES),
               "room for all");

typedef struct {
    uint32_t hashes[SS_MAX_SHINGLES + BATCH_ROOM];
    size_t count;
    uint32_t ceiling; /* The sample is the shingles at or below this, so texts of any size sample alike. */
} Sample;

/* The shingle that ends at a word is a hash of 16 bits of each of the last four. */
SS_INLINE void make_shingles_body(const ss_batch *restrict batch, uint32_t *restrict shingles) {
    const size_t count = whole_groups(batch->count);
    const uint32_t *words = batch->hashes + SS_BEFORE - (SHINGLE_WORDS - 1);
    for (size_t i = 0; i < count; i++) {
        const uint32_t older = (words[i] & 0xffff0000) | words[i + 1] >> 16;
        const uint32_t newer = (words[i + 2] & 0xffff0000) | words[i + 3] >> 16;
        shingles[i] = hash32((uint64_t)older << 32 | newer);
    }
}
ON_EACH_PATH(void, make_shingles, (const ss_batch *restrict batch, uint32_t *restrict shingles),
             (batch, shingles))

static void sample_shingles(Sample *sample, const ss_batch *batch, size_t words_before) {
    uint32_t shingles[BATCH_ROOM], *kept = sample->hashes;
    make_shingles(batch, shingles);
    /* A text's first three words end no shingle. */
    const size_t early = SS_MIN(SHINGLE_WORDS - 1 - SS_MIN(words_before, SHINGLE_WORDS - 1), batch->count);
    const uint32_t *whole = shingles + early;
    sample->count += ss_filter(whole, whole, batch->count - early, ~sample->ceiling, kept + sample->count);
    while (sample->count > SS_MAX_SHINGLES) {
        sample->ceiling >>= 1;
        sample->count = sample->ceiling ? ss_filter(kept, kept, sample->count, ~sample->ceiling, kept) : 0;
    }
}

/* Add a batch's new terms, and return how many of its words were read before there were enough. */
static size_t collect_terms(ss_digest *restrict digest, uint32_t *restrict taken, const ss_batch *batch) {
    uint16_t places[BATCH_ROOM];
    const size_t count =
        ss_find(batch->traits + SS_BEFORE, batch->count, SS_TOPICAL, MEANS(SS_COMMON), places);
    size_t terms = digest->term_count, i = 0;
    for (; i < count && terms < SS_MAX_TERMS; i++) {
        const uint32_t stem = word_at(batch, places[i]).stem;
        uint32_t *bits = taken + stem % TERM_FILTER_BITS / 32;
        const uint32_t before = *bits, after = *bits = before | 1u << stem % 32;
        digest->hashes[terms] = stem;
        terms += before < after;
    }
    digest->term_count = (uint8_t)terms;
    return terms < SS_MAX_TERMS ? batch->count : places[i - 1] + 1u;
}

/* A word for waiting is no status if it describes the next word of a phrase: "cold running water". */
static bool is_status(const char *text, const ss_batch *batch, size_t i) {
    if (i + 1 == batch->count) return true;
    const Word word = word_at(batch, i), next = word_at(batch, i + 1);
    const size_t after = word.start + word.length;
    const bool describes = next.start == after + 1 && text[after] == ' ' && next.flags & SS_TOPICAL &&
                           !(meaning_at(batch, i + 1) & SS_COMMON);
    return !describes || !(word_at(batch, i - 1).flags & SS_TOPICAL) || text[word.start - 1] == '\n' ||
           meaning_at(batch, i - 1) & (SS_PENDING | SS_WATCHES);
}

/* The flags of entities.h for what the first `count` words mention. */
static unsigned read_mentions(const char *text, const ss_batch *batch, size_t count) {
    uint16_t places[BATCH_ROOM];
    unsigned met = 0;
    count = find_meaning(batch, count, SS_GUESS | SS_COURTESY | SS_PENDING | SS_WATCHES, places);
    for (size_t i = 0; i < count; i++) {
        const unsigned meaning = meaning_at(batch, places[i]);
        met |= meaning & SS_PENDING && !is_status(text, batch, places[i]) ? 0 : meaning;
    }
    return (met & SS_GUESS ? SS_GUESSES : 0) | (met & SS_COURTESY ? SS_COURTEOUS : 0) |
           (met & SS_PENDING ? SS_MENTIONS_PENDING : 0) | (met & SS_WATCHES ? SS_MENTIONS_WATCHING : 0);
}

/* Whether a word is part of a path, or of a JSON key, and so names something and does not report it. */
static bool is_name(const char *text, size_t length, Word word) {
    size_t end = word.start + word.length;
    if (word.start && text[word.start - 1] == '/') return true;
    if (end + 1 < length && is_one_of(text[end], "./") && is_letter(text[end + 1])) return true;
    while (end < length && end < word.start + 40u && (text[end] == '_' || is_letter(text[end]))) end++;
    return end + 1 < length && text[end] == '"' && text[end + 1] == ':';
}

static unsigned read_opening(const char *text, size_t length, const ss_batch *batch) {
    uint16_t places[OPENING_WORDS + SS_GROUP];
    const size_t count =
        find_meaning(batch, SS_MIN(batch->count, OPENING_WORDS), ~(unsigned)SS_COMMON, places);
    unsigned found = 0;
    for (const uint16_t *place = places; place < places + count; place++) {
        const size_t i = *place;
        const unsigned before = meaning_at(batch, i - 1), meaning = meaning_at(batch, i);
        const unsigned after = i + 1 < batch->count ? meaning_at(batch, i + 1) : 0;
        /* "No errors" and "error: none" are no failures, but "error: no seats" is. */
        const bool denied = before & SS_NOTHING || (after & (SS_NOTHING | SS_NOT)) == SS_NOTHING;
        unsigned told = denied || (before & SS_NOT && meaning & SS_SUCCESS) ? 0 : meaning;
        if (meaning & SS_NOT && (before | after) & SS_POSSIBLE) told |= SS_FAILURE;
        if (told & (SS_FAILURE | SS_SUCCESS) &&
            (found & SS_SUCCESS || is_name(text, length, word_at(batch, i))))
            told &= ~(unsigned)(SS_FAILURE | SS_SUCCESS);
        found |= told;
    }
    return found;
}

/* What the first of the opening words that names a command says that it does. */
static unsigned read_command(const ss_batch *batch) {
    uint16_t places[OPENING_WORDS + SS_GROUP];
    if (!find_meaning(batch, SS_MIN(batch->count, OPENING_WORDS), SS_SEARCHES | SS_READS | SS_WRITES, places))
        return 0;
    const unsigned meaning = meaning_at(batch, places[0]);
    return meaning & SS_SEARCHES ? SS_OPENS_SEARCHING
           : meaning & SS_READS  ? SS_OPENS_READING
                                 : SS_OPENS_WRITING;
}

/* The numbers, from 1, of the last words that tell of success and of failure. */
typedef struct {
    size_t success, failure;
} Closing;

static void read_closing(Closing *closing, const ss_batch *batch, size_t words_before) {
    uint16_t places[BATCH_ROOM];
    const size_t count = find_meaning(batch, batch->count, SS_SUCCESS | SS_FAILURE, places);
    for (const uint16_t *place = places; place < places + count; place++) {
        const size_t i = *place;
        /* Neither word counts in "errors: no errors". */
        const bool is_label = i + 2 < batch->count && word_at(batch, i + 2).hash == word_at(batch, i).hash &&
                              meaning_at(batch, i + 1) & SS_NOTHING;
        if (is_label || meaning_at(batch, i - 1) & (SS_NOTHING | SS_NOT)) continue;
        if (meaning_at(batch, i) & SS_SUCCESS) closing->success = words_before + i + 1;
        if (meaning_at(batch, i) & SS_FAILURE) closing->failure = words_before + i + 1;
    }
}

/* Test runners and builds give their verdict last, but for a few lines of timings. */
static bool ends_well(Closing closing, size_t words) {
    return closing.success && closing.success + CLOSING_WORDS > words &&
           (!closing.failure || closing.failure + OPENING_WORDS <= closing.success);
}

/* Where the value begins, if a word is a key in JSON; or 0. */
static size_t value_after(const char *text, size_t length, Word word) {
    const size_t after = word.start + word.length;
    if (after + 3 >= length || memcmp(text + after, "\":", 2) || text[word.start - 1] != '"') return 0;
    return after + 2 + (text[after + 2] == ' ');
}

static bool has_command(const char *text, size_t length, const ss_batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        const Word word = word_at(batch, i);
        if (word.length == 7 && !memcmp(text + word.start, "command", 7) && value_after(text, length, word))
            return true;
    }
    return false;
}

/* In a JSON object with a command, a remark on it does not make another call. Hashes the rest. */
static uint64_t hash_without_remark(const char *text, size_t length, const ss_batch *batch, uint64_t whole) {
    uint16_t places[BATCH_ROOM];
    const size_t count = find_meaning(batch, batch->count, SS_REMARK, places);
    size_t start = 0, end = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t value = value_after(text, length, word_at(batch, places[i]));
        if (value && text[value] == '"') start = value;
    }
    if (!start || !has_command(text, length, batch)) return whole;
    for (end = start + 1; end < length && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
    return end < length ? mix(ss_hash(text, start), ss_hash(text + end, length - end)) : whole;
}

static bool is_number(const char *text, Word word) {
    for (size_t i = 0; i < word.length; i++)
        if (!is_digit(text[word.start + i])) return false;
    return true;
}

/* Whether a long word without digits, which is called an id, is a random token: it is in mixed case. */
static bool is_token(const char *text, Word word) {
    unsigned capitals = 0;
    for (size_t i = 1; i < word.length; i++)
        capitals += text[word.start + i] >= 'A' && text[word.start + i] <= 'Z';
    return capitals >= 2 && capitals < word.length - 1u;
}

/* Whether the number that starts a word is how long something took: 1.08s, or 35 ms. */
static bool is_duration(const char *text, size_t length, size_t at) {
    const size_t limit = SS_MIN(length, at + 12);
    if (!is_digit(text[at])) return false;
    while (at < limit && (is_digit(text[at]) || text[at] == '.')) at++;
    at += at < length && text[at] == ' ';
    at += at < length && text[at] == 'm';
    if (at + 3 <= length && !memcmp(text + at, "sec", 3)) return true;
    return at < length && text[at] == 's' && (at + 1 == length || !is_letter(text[at + 1]));
}

/* Whether a number labels an element of a page, as in "[12] link" or "[12]<input>". */
static bool is_element(const char *text, size_t length, Word word) {
    const size_t end = word.start + word.length;
    if (!word.start || text[word.start - 1] != '[' || end + 2 >= length || text[end] != ']') return false;
    return text[end + 1] == '<' || is_letter(text[end + 2]);
}

/* Whether a word with digits is an id or part of a time, and so says nothing by changing. */
static bool is_id(const char *text, size_t length, const ss_batch *batch, size_t i, bool before_is_id) {
    const Word word = word_at(batch, i), before = word_at(batch, i - 1);
    const size_t end = word.start + word.length;
    const char joint = word.start == before.start + before.length + 1u ? text[word.start - 1] : ' ';
    const bool in_clock = (joint == ':' && before.flags & SS_DIGITS && word.length <= 3) ||
                          (word.length <= 5 && end + 3 < length && text[end] == ':' && text[end + 3] == ':');
    if (in_clock || (before_is_id && (joint == '-' || joint == '.' || joint == '_'))) return true;
    /* A long number is an amount, unless it has the length of a Unix time in seconds or a finer unit. */
    const bool unix_time = word.length >= 10 && word.length % 3 == 1 && text[word.start] == '1';
    if (word.length >= ID_LENGTH && joint != '.' && (unix_time || !is_number(text, word))) return true;
    if (is_element(text, length, word) || is_duration(text, length, word.start)) return true;
    return (word.start && text[word.start - 1] == '#') || meaning_at(batch, i - 1) & SS_IDENTIFIER;
}

/* Running hashes of a text's words. */
typedef struct {
    uint64_t masked, shape; /* Without ids, and without any word with digits. */
    size_t id_end; /* The offset after the last id, or 0. */
} Outline;

/* The sorts of word that the outline cares about. A word of neither of the last two sorts can be an id only
   by following one. */
enum { ID = 1, TOKEN_SIZED = 2, DIGITS = 4 };

SS_INLINE void sort_words_body(const ss_batch *restrict batch, uint32_t *restrict sorts) {
    const size_t count = whole_groups(batch->count);
    for (size_t i = 0; i < count; i++) {
        const bool named = batch->traits[SS_BEFORE + i - 1] & MEANS(SS_IDENTIFIER);
        sorts[i] = (batch->traits[SS_BEFORE + i] & SS_DIGITS ? DIGITS : 0u) |
                   ((named & (batch->lengths[SS_BEFORE + i] >= TOKEN_LENGTH)) ? TOKEN_SIZED : 0u);
    }
}
ON_EACH_PATH(void, sort_words, (const ss_batch *restrict batch, uint32_t *restrict sorts), (batch, sorts))

static void mark_id(Outline *outline, const ss_batch *batch, uint32_t *sorts, size_t i) {
    sorts[i] = ID;
    outline->id_end = word_at(batch, i).start + word_at(batch, i).length;
}

static bool follows_id(const Outline *outline, const ss_batch *batch, size_t i) {
    return outline->id_end && word_at(batch, i).start == outline->id_end + 1;
}

/* Mark the words from `i` on that hyphens join to an id. The groups of a UUID have digits or not by chance.
 */
static void mark_groups(Outline *outline, const char *text, const ss_batch *batch, uint32_t *sorts,
                        size_t i) {
    for (; i < batch->count && follows_id(outline, batch, i) && text[outline->id_end] == '-'; i++)
        mark_id(outline, batch, sorts, i);
}

/* hash = hash * K + word, for each word that is of none of these sorts */
static uint64_t extend(uint64_t hash, const ss_batch *batch, const uint32_t *sorts, unsigned left_out) {
    const uint64_t k = 0x9e3779b97f4a7c15u, k2 = k * k, k3 = k2 * k, k4 = k3 * k;
    uint32_t words[BATCH_ROOM];
    const size_t count = ss_filter(batch->hashes + SS_BEFORE, sorts, batch->count, left_out, words);
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        hash = hash * k4 + (words[i] * k3 + words[i + 1] * k2 + words[i + 2] * k + words[i + 3]);
    for (; i < count; i++) hash = hash * k + words[i];
    return hash;
}

static void extend_outline(Outline *outline, const char *text, size_t length, const ss_batch *batch) {
    uint32_t sorts[BATCH_ROOM];
    uint16_t places[BATCH_ROOM];
    sort_words(batch, sorts);
    const size_t count = ss_find(sorts, batch->count, DIGITS | TOKEN_SIZED, 0, places);
    mark_groups(outline, text, batch, sorts, 0);
    for (const uint16_t *place = places; place < places + count; place++) {
        const size_t i = *place;
        if (sorts[i] == ID ||
            !(sorts[i] & DIGITS ? is_id(text, length, batch, i, follows_id(outline, batch, i))
                                : is_token(text, word_at(batch, i))))
            continue;
        mark_id(outline, batch, sorts, i);
        mark_groups(outline, text, batch, sorts, i + 1);
    }
    outline->masked = extend(outline->masked, batch, sorts, ID);
    outline->shape = extend(outline->shape, batch, sorts, ID | DIGITS);
}

/* Keep a batch's last words, as those before the next. */
static void carry_over(ss_batch *batch) {
    memmove(batch->hashes, batch->hashes + batch->count, 4 * SS_BEFORE);
    const size_t last = SS_BEFORE - 1 + batch->count;
    batch->starts[SS_BEFORE - 1] = batch->starts[last];
    batch->lengths[SS_BEFORE - 1] = batch->lengths[last];
    batch->traits[SS_BEFORE - 1] = batch->traits[last];
}

static size_t bytes_in_use(const ss_digest *digest) {
    return HEADER + 4u * ((size_t)digest->term_count + digest->shingle_count + digest->entity_count);
}

size_t ss_make_digest(const char *text, size_t length, ss_digest *digest) {
    memset(digest, 0, HEADER);
    const uint64_t whole = digest->exact = hash_bytes((const uint8_t *)text, length);
    const size_t read = SS_MIN(length, READ_LIMIT);

    Sample sample;
    sample.count = 0;
    sample.ceiling = UINT32_MAX;
    ss_entities entities;
    memset(&entities, 0, offsetof(ss_entities, found));
    uint32_t taken[TERM_FILTER_BITS / 32] = {0};
    ss_batch batch;
    for (unsigned i = 0; i < SS_BEFORE; i++)
        batch.hashes[i] = batch.stems[i] = batch.starts[i] = batch.lengths[i] = batch.traits[i] = 0;
    Outline outline = {0, 0, 0};
    unsigned opening = 0;
    Closing closing = {0, 0};
    size_t total = 0, glyphs = 0;
    for (size_t offset = 0; offset < read;) {
        ss_read_batch(text, read, &offset, &batch);
        ss_look_up(&batch);
        if (!total) opening = read_opening(text, read, &batch);
        if (!total) entities.flags |= read_command(&batch);
        if (!total && text[0] == '{') digest->exact = hash_without_remark(text, length, &batch, whole);
        sample_shingles(&sample, &batch, total);
        if (digest->term_count < SS_MAX_TERMS)
            entities.flags |= read_mentions(text, &batch, collect_terms(digest, taken, &batch));
        ss_find_entities(&entities, text, read, &batch, !total);
        extend_outline(&outline, text, read, &batch);
        if (offset + LAST_BYTES >= read) read_closing(&closing, &batch, total);
        total += batch.count;
        glyphs += batch.glyphs;
        carry_over(&batch);
    }
    const bool went_well = opening & SS_SUCCESS || ends_well(closing, total);
    digest->meaning = (uint8_t)((opening & ~(unsigned)SS_COMMON) | (went_well ? SS_WENT_WELL : 0u));
    /* With no id to mask, use the exact hash. Words leave out punctuation, which can be all that differs,
       as in a game board or a progress bar. */
    digest->masked = outline.id_end && length == read ? mix(outline.masked, 5) : whole;
    digest->shape = length == read ? mix(outline.shape, 6) : whole;
    digest->words = (uint32_t)(total - glyphs / 2);
    digest->shingle_count = (uint16_t)(length == read ? sample.count : 0);
    memcpy(digest->hashes + digest->term_count, sample.hashes, 4u * digest->shingle_count);
    digest->entity_count = (uint16_t)(entities.values + entities.names);
    digest->entity_flags = (uint16_t)entities.flags;
    memcpy(digest->hashes + digest->term_count + digest->shingle_count, entities.found,
           4u * digest->entity_count);
    return bytes_in_use(digest);
}

int ss_load_digest(const char *stored, size_t length, ss_digest *digest) {
    if (length >= HEADER && length <= sizeof *digest) {
        memcpy(digest, stored, length);
        if (digest->term_count <= SS_MAX_TERMS && digest->shingle_count <= SS_MAX_SHINGLES &&
            digest->entity_count <= MAX_ENTITIES && length == bytes_in_use(digest))
            return 1;
    }
    memset(digest, 0, HEADER);
    return 0;
}

uint64_t ss_hash(const char *bytes, size_t length) { return hash_bytes((const uint8_t *)bytes, length); }
