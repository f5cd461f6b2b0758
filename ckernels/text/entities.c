#include "text/entities.h"

#include <math.h>
#include <stdbool.h>

#include "dispatch_inline.h"
#include "text/ascii_inline.h"
#include "text/batch_inline.h"
#include "text/lexicon.h"

enum { MAX_DIGITS = 15, MAX_OPERANDS = 24, MEDIUM_LETTERS = 16, CAUSE_WORDS = 24, TAKEN_BITS = 64 * 64 };
_Static_assert(sizeof(((ss_entities *)0)->found) == 4 * (SS_MAX_VALUES + SS_MAX_NAMES), "room for both");

typedef struct {
    uint64_t digits; /* Without separators or trailing zeros: 1,234.50 is 12345 with one decimal. */
    unsigned decimals, shown_decimals;
    size_t end; /* 0 if this is no plain number. */
} Number;

/* Write the digits that begin at `at` after those of a number, and return how many. Stops at too many. */
static size_t digits_at(const char *text, size_t length, size_t at) {
    size_t end = at;
    while (end < length && end - at <= MAX_DIGITS && is_digit(text[end])) end++;
    return end - at;
}

SS_INLINE Number read_number(const char *text, size_t length, size_t at) {
    Number number = {0};
    size_t total = 0;
    for (size_t run = digits_at(text, length, at); run;) {
        for (total += run; run; run--) number.digits = number.digits * 10 + (uint64_t)(text[at++] - '0');
        if (total > MAX_DIGITS || (at < length && is_letter(text[at]))) return (Number){0};
        number.end = at;
        if (number.decimals || at == length || (text[at] != '.' && text[at] != ',')) break;
        run = digits_at(text, length, at + 1);
        if (text[at] == '.') number.decimals = number.shown_decimals = (unsigned)run;
        else if (run != 3) break;
        at++;
    }
    for (; number.decimals && number.digits % 10 == 0; number.decimals--) number.digits /= 10;
    return number;
}

static double value_of(Number number) { return (double)number.digits / pow(10, number.decimals); }

/* Step back over the spaces and dollar signs before `at`, and return the new offset. */
static size_t before_padding(const char *text, size_t at) {
    for (unsigned left = 6; left && at && (text[at - 1] == ' ' || text[at - 1] == '$'); left--) at--;
    return at;
}

/* The operator that ends at `*at`, which moves to its start; or 0. */
static char operator_before(const char *text, size_t *at) {
    if (*at >= 2 && text[*at - 2] == '\xc3' && is_one_of(text[*at - 1], "\x97\xb7")) {
        *at -= 2;
        return text[*at + 1] == '\x97' ? '*' : '/';
    }
    if (*at >= 3 && !memcmp(text + *at - 2, " x", 2)) return --*at, '*';
    if (!*at || !is_one_of(text[*at - 1], "+-*/")) return 0;
    const size_t before = before_padding(text, *at - 1);
    const bool bullet = text[*at] == ' ' && (!before || text[before - 1] == '\n');
    *at = bullet ? before : *at - 1;
    return bullet ? 0 : text[*at];
}

/* Whether a sum can begin at `at`. After a power, a bracket or "17 mod", it is part of something larger. */
static bool begins_sum(const char *text, size_t at) {
    const size_t end = at;
    while (at && end - at < MAX_DIGITS && is_letter(text[at - 1])) at--;
    if (at < end) return !(at = before_padding(text, at)) || !is_one_of(text[at - 1], "0123456789%");
    const bool after_other_script =
        (at >= 2 && (uint8_t)text[at - 2] >= 0xd0) || (at >= 3 && (uint8_t)text[at - 3] >= 0xe3);
    return !at || after_other_script || is_one_of(text[at - 1], "\n:=(,.;\"`");
}

/* The value of the sum that ends at `at`, read from right to left. NAN unless it is all plain numbers. */
static double sum_before(const char *text, size_t at) {
    double sum = 0, product = 1;
    for (unsigned operands = 1; operands <= MAX_OPERANDS; operands++) {
        const size_t end = before_padding(text, at);
        for (at = end; at && end - at < 2 * MAX_DIGITS && is_one_of(text[at - 1], "0123456789,.");) at--;
        const Number number = read_number(text, end, at);
        if (!number.end || number.end != end || (at && is_letter(text[at - 1]))) return NAN;
        if (text[at] == '0' && at + 1 < end && is_digit(text[at + 1])) return NAN; /* Part of a date. */
        at = before_padding(text, at);
        const char operator = operator_before(text, &at);
        product = operator == '/' ? product / value_of(number) : product * value_of(number);
        if (operator == '*' || operator == '/') continue;
        sum += operator == '-' ? -product : product;
        product = 1;
        if (operator) continue;
        return operands > 1 && begins_sum(text, at) ? sum : NAN;
    }
    return NAN;
}

/* Whether the number at `start` is given as the result of a sum: 1 if rightly, -1 if wrongly, otherwise 0. */
static int check_sum(const char *text, size_t length, size_t start, Number result) {
    size_t at = before_padding(text, start), next = result.end;
    if (at >= 2 && !memcmp(text + at - 2, "**", 2)) at = before_padding(text, at - 2); /* Markdown's bold. */
    if (!at || text[at - 1] != '=') return 0;
    if (next < length && text[next] == ' ') next++;
    const bool bold = next + 1 < length && !memcmp(text + next, "**", 2);
    if (next < length && !bold && is_one_of(text[next], "+-*/^%\xc3")) return 0;
    if (next + 1 < length && is_one_of(text[next], ",:x") && (is_digit(text[next + 1]) || text[next] == 'x'))
        return 0;
    const double sum = sum_before(text, at - 1);
    if (!isfinite(sum)) return 0;
    /* It may be rounded either way at its last digit. */
    const double given = value_of(result), slack = 0.999 * pow(10, -(double)result.shown_decimals);
    if (fabs(sum - given) < slack) return 1;
    /* Before a word it may be in a larger unit: 60 * 60 = 1 hour. */
    static const double UNITS[] = {60, 100, 1000, 1024, 3600, 1e6, 1e9};
    for (size_t i = 0; next < length && is_letter(text[next]) && i < sizeof UNITS / sizeof *UNITS; i++)
        if (fabs(sum / UNITS[i] - given) < slack / 2) return 0;
    return -1;
}

SS_INLINE void keep(ss_entities *entities, uint32_t hash, unsigned kind) {
    const uint32_t bit = (hash >> 2) % TAKEN_BITS;
    if (entities->taken[bit / 64] >> bit % 64 & 1) return;
    if (kind != SS_NAME && entities->values == SS_MAX_VALUES) {
        entities->flags |= SS_MORE_VALUES;
        return;
    }
    entities->taken[bit / 64] |= (uint64_t)1 << bit % 64;
    entities->found[entities->values + entities->names] = (hash & ~(uint32_t)SS_KIND) | kind;
    ++*(kind == SS_NAME ? &entities->names : &entities->values);
}

static void read_value(ss_entities *entities, const char *text, size_t length, const Word *word) {
    const Number number = read_number(text, length, word->start);
    if (!number.end) {
        keep(entities, word->hash, word->length > 3 ? SS_LONG_VALUE : SS_SHORT_VALUE);
        return;
    }
    entities->resume = (uint32_t)number.end;
    const int checks = check_sum(text, length, word->start, number);
    if (checks < 0) entities->flags |= SS_MISCALCULATES;
    if (number.digits < 10 && !number.decimals)
        return; /* Single digits number lists, so they prove nothing. */
    const unsigned kind = checks > 0 ? SS_DERIVED : number.digits >= 1000 ? SS_LONG_VALUE : SS_SHORT_VALUE;
    keep(entities, (uint32_t)mix(number.digits, number.decimals), kind);
}

/* The reader puts one word of the letters a to p in place of an image or other medium. */
static bool is_medium(const char *word) {
    for (unsigned i = 0; i < MEDIUM_LETTERS; i++)
        if (word[i] < 'a' || word[i] > 'p') return false;
    return true;
}

/* Whether a word of three letters or more, which begins with a capital, stands within a sentence. */
static bool is_name(const char *text, size_t start) {
    const signed char *first = (const signed char *)text + start; /* Only ASCII is positive. */
    return start >= 2 &&
           (first[-1] == ' ') & (first[1] >= 'a') &
               ((first[-2] >= 'a') | (first[-2] == ',') | (first[-2] == ':') | (first[-2] == '*'));
}

enum { VALUE = 1, CAPITALISED = 2, NAME = 4, MEDIUM_SIZED = 8 };

SS_INLINE void sort_words_body(const ss_batch *restrict batch, uint32_t *restrict sorts) {
    const size_t count = whole_groups(batch->count);
    for (size_t i = 0; i < count; i++) {
        const uint32_t traits = batch->traits[SS_BEFORE + i], proper = SS_CAPITAL | SS_TOPICAL;
        sorts[i] = (traits & SS_DIGITS ? VALUE : 0u) |
                   ((traits & (proper | MEANS(SS_COMMON))) == proper ? CAPITALISED : 0u) |
                   ((batch->lengths[SS_BEFORE + i] == MEDIUM_LETTERS) ? MEDIUM_SIZED : 0u);
    }
}
ON_EACH_PATH(void, sort_words, (const ss_batch *restrict batch, uint32_t *restrict sorts), (batch, sorts))

void ss_find_entities(ss_entities *entities, const char *text, size_t length, const ss_batch *batch,
                      int opening) {
    uint16_t places[BATCH_ROOM];
    if (opening && find_meaning(batch, SS_MIN(batch->count, CAUSE_WORDS), SS_FORMAT, places))
        entities->flags |= SS_TELLS_OF_FORMAT;
    if (entities->flags & SS_MORE_VALUES) return;
    uint32_t sorts[BATCH_ROOM];
    sort_words(batch, sorts);
    size_t count = entities->names < SS_MAX_NAMES ? ss_find(sorts, batch->count, CAPITALISED, 0, places) : 0;
    for (size_t i = 0; i < count; i++)
        sorts[places[i]] = is_name(text, word_at(batch, places[i]).start) * NAME;

    count = ss_find(sorts, batch->count, VALUE | NAME | MEDIUM_SIZED, 0, places);
    for (size_t i = 0; i < count && !(entities->flags & SS_MORE_VALUES); i++) {
        const Word word = word_at(batch, places[i]);
        if (sorts[places[i]] & VALUE) {
            if (word.start >= entities->resume) read_value(entities, text, length, &word);
        } else if (sorts[places[i]] & NAME) {
            if (entities->names < SS_MAX_NAMES) keep(entities, word.stem, SS_NAME);
        } else if (is_medium(text + word.start)) {
            entities->flags |= SS_HAS_MEDIUM;
        }
    }
}
