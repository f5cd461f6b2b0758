#include "text/text.h"

#include <stdbool.h>

#include "text/ascii_inline.h"
#include "text/lexicon_inline.h"

enum {
    READ_LIMIT = 4 << 20,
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
    uint32_t hashes[SS_MAX_SHINGLES + SS_WORDS_AT_ONCE];
    size_t count;
    uint32_t ceiling; /* The sample is the shingles at or below this, so texts of any size sample alike. */
    uint64_t window; /* 16 bits of each of the last four words. */
} Sample;

static void sample_shingles(Sample *restrict sample, const ss_word *words, size_t count,
                            size_t words_before) {
    size_t kept = sample->count;
    uint64_t window = sample->window;
    for (size_t i = 0; i < count; i++) {
        window = window << 16 ^ words[i].hash >> 16;
        const uint32_t hash = hash32(window);
        sample->hashes[kept] = hash;
        kept += (hash <= sample->ceiling) & (words_before + i >= 3);
    }
    while (kept > SS_MAX_SHINGLES) {
        const size_t before = kept;
        sample->ceiling >>= 1;
        kept = 0;
        for (size_t i = 0; i < before; i++) {
            const uint32_t hash = sample->hashes[kept] = sample->hashes[i];
            kept += (hash <= sample->ceiling) & (sample->ceiling != 0);
        }
    }
    sample->count = kept;
    sample->window = window;
}

/* A word for waiting is no status if it describes the next word of a phrase: "cold running water". */
static bool is_status(const char *text, const ss_word *word, const ss_word *end) {
    const size_t after = word->start + word->length;
    const bool describes = word + 1 < end && word[1].start == after + 1 && text[after] == ' ' &&
                           word[1].flags & SS_TOPICAL && !(ss_meaning(word + 1) & SS_COMMON);
    return !describes || !(word[-1].flags & SS_TOPICAL) || text[word->start - 1] == '\n' ||
           ss_meaning(word - 1) & (SS_PENDING | SS_WATCHES);
}

static void collect_terms(ss_digest *restrict digest, uint8_t *restrict taken, const char *text,
                          const ss_word *words, size_t count) {
    unsigned terms = digest->term_count, met = 0;
    for (const ss_word *word = words; word < words + count && terms < SS_MAX_TERMS; word++) {
        const uint32_t bit = word->stem % TERM_FILTER_BITS;
        const unsigned meaning = ss_meaning(word);
        met |= meaning & SS_PENDING && !is_status(text, word, words + count) ? 0 : meaning;
        const unsigned fresh =
            !(taken[bit / 8] >> bit % 8 & 1) & !!(word->flags & SS_TOPICAL) & !(meaning & SS_COMMON);
        taken[bit / 8] |= (uint8_t)(fresh << bit % 8);
        digest->hashes[terms] = word->stem;
        terms += fresh;
    }
    digest->term_count = (uint8_t)terms;
    digest->entity_flags |= (met & SS_GUESS ? SS_GUESSES : 0) | (met & SS_COURTESY ? SS_COURTEOUS : 0) |
                            (met & SS_PENDING ? SS_MENTIONS_PENDING : 0) |
                            (met & SS_WATCHES ? SS_MENTIONS_WATCHING : 0);
}

/* Whether a word is part of a path, or of a JSON key, and so names something and does not report it. */
static bool is_name(const char *text, size_t length, const ss_word *word) {
    size_t end = word->start + word->length;
    if (word->start && text[word->start - 1] == '/') return true;
    if (end + 1 < length && is_one_of(text[end], "./") && is_letter(text[end + 1])) return true;
    while (end < length && end < word->start + 40u && (text[end] == '_' || is_letter(text[end]))) end++;
    return end + 1 < length && text[end] == '"' && text[end + 1] == ':';
}

static unsigned read_opening(const char *text, size_t length, const ss_word *words, size_t count) {
    unsigned found = 0, before = 0, meaning = count ? ss_meaning(words) : 0;
    for (size_t i = 0; i < SS_MIN(count, OPENING_WORDS); i++) {
        const unsigned after = i + 1 < count ? ss_meaning(words + i + 1) : 0;
        /* "No errors" and "error: none" are no failures, but "error: no seats" is. */
        const bool denied = before & SS_NOTHING || (after & (SS_NOTHING | SS_NOT)) == SS_NOTHING;
        unsigned told = denied || (before & SS_NOT && meaning & SS_SUCCESS) ? 0 : meaning;
        if (meaning & SS_NOT && (before | after) & SS_POSSIBLE) told |= SS_FAILURE;
        if (told & (SS_FAILURE | SS_SUCCESS) && (found & SS_SUCCESS || is_name(text, length, words + i)))
            told &= ~(unsigned)(SS_FAILURE | SS_SUCCESS);
        found |= told;
        before = meaning, meaning = after;
    }
    return found;
}

/* What the first of the opening words that names a command says that it does. */
static unsigned read_command(const ss_word *words, size_t count) {
    for (size_t i = 0; i < SS_MIN(count, OPENING_WORDS); i++) {
        const unsigned meaning = ss_meaning(words + i);
        if (meaning & SS_SEARCHES) return SS_OPENS_SEARCHING;
        if (meaning & (SS_READS | SS_WRITES)) return meaning & SS_READS ? SS_OPENS_READING : SS_OPENS_WRITING;
    }
    return 0;
}

/* The numbers, from 1, of the last words that tell of success and of failure. */
typedef struct {
    size_t success, failure;
} Closing;

static void read_closing(Closing *closing, const ss_word *words, size_t count, size_t words_before) {
    for (size_t i = 0; i < count; i++) {
        /* Neither word counts in "errors: no errors". */
        const bool is_label =
            i + 2 < count && words[i + 2].hash == words[i].hash && ss_meaning(words + i + 1) & SS_NOTHING;
        if (is_label || ss_meaning(words + i - 1) & (SS_NOTHING | SS_NOT)) continue;
        if (ss_meaning(words + i) & SS_SUCCESS) closing->success = words_before + i + 1;
        if (ss_meaning(words + i) & SS_FAILURE) closing->failure = words_before + i + 1;
    }
}

/* Test runners and builds give their verdict last, but for a few lines of timings. */
static bool ends_well(Closing closing, size_t words) {
    return closing.success && closing.success + CLOSING_WORDS > words &&
           (!closing.failure || closing.failure + OPENING_WORDS <= closing.success);
}

/* In a JSON object with a command, a remark on it does not make another call. Hashes the rest. */
static uint64_t hash_without_remark(const char *text, size_t length, const ss_word *words, size_t count,
                                    uint64_t whole) {
    size_t start = 0, end = 0;
    bool has_command = false;
    for (const ss_word *word = words; word < words + count; word++) {
        const size_t after = word->start + word->length;
        if (after + 3 >= length || memcmp(text + after, "\":", 2) || text[word->start - 1] != '"') continue;
        has_command |= word->length == 7 && !memcmp(text + word->start, "command", 7);
        const size_t value = after + 2 + (text[after + 2] == ' ');
        if (ss_meaning(word) & SS_REMARK && text[value] == '"') start = value;
    }
    if (!has_command || !start) return whole;
    for (end = start + 1; end < length && text[end] != '"';) end += text[end] == '\\' ? 2 : 1;
    return end < length ? mix(ss_hash(text, start), ss_hash(text + end, length - end)) : whole;
}

static bool is_number(const char *text, const ss_word *word) {
    for (size_t i = 0; i < word->length; i++)
        if (!is_digit(text[word->start + i])) return false;
    return true;
}

/* Whether a word without digits is a random token all the same: long, in mixed case, and called an id. */
static bool is_token(const char *text, const ss_word *word, const ss_word *before) {
    if (!(ss_meaning(before) & SS_IDENTIFIER)) return false;
    unsigned capitals = 0;
    for (size_t i = 1; i < word->length; i++)
        capitals += text[word->start + i] >= 'A' && text[word->start + i] <= 'Z';
    return capitals >= 2 && capitals < word->length - 1u;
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
static bool is_element(const char *text, size_t length, const ss_word *word) {
    const size_t end = word->start + word->length;
    if (!word->start || text[word->start - 1] != '[' || end + 2 >= length || text[end] != ']') return false;
    return text[end + 1] == '<' || is_letter(text[end + 2]);
}

/* Whether a word with digits is an id or part of a time, and so says nothing by changing. */
static bool is_id(const char *text, size_t length, const ss_word *word, const ss_word *before,
                  bool before_is_id) {
    const size_t end = word->start + word->length;
    const char joint = word->start == before->start + before->length + 1u ? text[word->start - 1] : ' ';
    const bool in_clock = (joint == ':' && before->flags & SS_DIGITS && word->length <= 3) ||
                          (word->length <= 5 && end + 3 < length && text[end] == ':' && text[end + 3] == ':');
    if (in_clock || (before_is_id && is_one_of(joint, "-._"))) return true;
    /* A long number is an amount, unless it has the length of a Unix time in seconds or a finer unit. */
    const bool unix_time = word->length >= 10 && word->length % 3 == 1 && text[word->start] == '1';
    if (word->length >= ID_LENGTH && joint != '.' && (unix_time || !is_number(text, word))) return true;
    if (is_duration(text, length, word->start) || is_element(text, length, word)) return true;
    return (word->start && text[word->start - 1] == '#') || ss_meaning(before) & SS_IDENTIFIER;
}

static size_t bytes_in_use(const ss_digest *digest) {
    return HEADER + 4u * ((size_t)digest->term_count + digest->shingle_count + digest->entity_count);
}

size_t ss_make_digest(const char *text, size_t length, ss_digest *digest) {
    memset(digest, 0, HEADER);
    const uint64_t whole = digest->exact = hash_bytes((const uint8_t *)text, length);
    const size_t read = SS_MIN(length, READ_LIMIT);

    Sample sample;
    sample.count = sample.window = 0;
    sample.ceiling = UINT32_MAX;
    ss_entities entities;
    memset(&entities, 0, offsetof(ss_entities, found));
    uint8_t taken[TERM_FILTER_BITS / 8] = {0};
    ss_word buffer[1 + SS_WORDS_AT_ONCE], *words = buffer + 1; /* words[-1] is the word before. */
    words[-1] = (ss_word){0};
    uint64_t masked = 0, shape = 0;
    unsigned opening = 0;
    Closing closing = {0, 0};
    size_t total = 0, glyphs = 0, id_end = 0;
    for (size_t offset = 0; offset < read;) {
        const size_t count = ss_words(text, read, &offset, words);
        if (!total) opening = read_opening(text, read, words, count);
        if (!total) entities.flags |= read_command(words, count);
        if (!total && text[0] == '{') digest->exact = hash_without_remark(text, length, words, count, whole);
        sample_shingles(&sample, words, count, total);
        collect_terms(digest, taken, text, words, count);
        ss_find_entities(&entities, text, read, words, count, !total);
        for (const ss_word *word = words; word < words + count; word++) {
            glyphs += !!(word->flags & SS_GLYPH);
            /* The groups of a UUID have digits or not by chance. */
            const bool after_id = id_end && word->start == id_end + 1;
            const bool digits = word->flags & SS_DIGITS;
            if ((after_id && text[id_end] == '-') ||
                (digits ? is_id(text, read, word, word - 1, after_id)
                        : word->length >= TOKEN_LENGTH && is_token(text, word, word - 1))) {
                id_end = word->start + word->length;
                continue;
            }
            masked = masked * 0x9e3779b97f4a7c15u + word->hash;
            if (!digits) shape = shape * 0x9e3779b97f4a7c15u + word->hash;
        }
        if (offset + LAST_BYTES >= read) read_closing(&closing, words, count, total);
        words[-1] = buffer[count];
        total += count;
    }
    const bool went_well = opening & SS_SUCCESS || ends_well(closing, total);
    digest->meaning = (uint8_t)((opening & ~(unsigned)SS_COMMON) | (went_well ? SS_WENT_WELL : 0u));
    /* With no id to mask, use the exact hash. Words leave out punctuation, which can be all that differs,
       as in a game board or a progress bar. */
    digest->masked = id_end && length == read ? mix(masked, 5) : whole;
    digest->shape = length == read ? mix(shape, 6) : whole;
    digest->words = (uint32_t)(total - glyphs / 2);
    digest->shingle_count = (uint16_t)(length == read ? sample.count : 0);
    memcpy(digest->hashes + digest->term_count, sample.hashes, 4u * digest->shingle_count);
    digest->entity_count = (uint16_t)(entities.values + entities.names);
    digest->entity_flags |= (uint16_t)entities.flags;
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
