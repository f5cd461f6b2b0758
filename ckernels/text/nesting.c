#include "text/nesting.h"

#include <stdbool.h>

#include "dispatch.h"
#include "hash_inline.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { BLOCK = 64 };

/* Bit i of each mask is about byte i of a block. A bracket is any of `[]{}`. */
typedef struct {
    uint64_t quotes, backslashes, brackets;
} marks;

/* One bit for each of eight bytes: whether it is `wanted`. */
SS_INLINE uint64_t equal_bytes(uint64_t bytes, uint8_t wanted) {
    const uint64_t ones = 0x0101010101010101u, low = ones * 0x7f, differences = bytes ^ ones * wanted;
    return ~(((differences & low) + low) | differences | low) * 0x0002040810204081u >> 56;
}

static marks find_marks_scalar(const char *block) {
    marks found = {0};
    for (unsigned i = 0; i < BLOCK; i += 8) {
        const uint64_t bytes = load64(block + i), folded = bytes | 0x2020202020202020u;
        found.quotes |= equal_bytes(bytes, '"') << i;
        found.backslashes |= equal_bytes(bytes, '\\') << i;
        found.brackets |= (equal_bytes(folded, '{') | equal_bytes(folded, '}')) << i;
    }
    return found;
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) SS_INLINE uint64_t equal_bytes_avx2(__m256i bytes, char wanted) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(wanted)));
}

__attribute__((target("avx2"))) static marks find_marks_avx2(const char *block) {
    marks found = {0};
    for (unsigned i = 0; i < BLOCK; i += 32) {
        const __m256i bytes = _mm256_loadu_si256((const __m256i *)(block + i));
        const __m256i folded = _mm256_or_si256(bytes, _mm256_set1_epi8(0x20));
        found.quotes |= equal_bytes_avx2(bytes, '"') << i;
        found.backslashes |= equal_bytes_avx2(bytes, '\\') << i;
        found.brackets |= (equal_bytes_avx2(folded, '{') | equal_bytes_avx2(folded, '}')) << i;
    }
    return found;
}
#endif

static marks find_marks(const char *text, size_t length) {
    char last[BLOCK];
    if (length < BLOCK) text = memcpy(memset(last, 0, BLOCK), text, length);
#if defined(__x86_64__)
    if (ss_path >= SS_AVX2) return find_marks_avx2(text);
#endif
    return find_marks_scalar(text);
}

/* The bytes that a backslash escapes. `carry` says whether a block's first byte is one of them. */
static uint64_t find_escaped(uint64_t backslashes, uint64_t *carry) {
    /* In a run of backslashes, every second one from its start escapes. Adding a run's first bit clears the
       run, which picks out the runs that start at an even place. */
    const uint64_t even = 0x5555555555555555u, runs = backslashes & ~*carry, starts = runs & ~(runs << 1);
    const uint64_t even_runs = runs & ~(runs + (starts & even));
    const uint64_t escaping = (even_runs & even) | (runs & ~even_runs & ~even);
    const uint64_t escaped = escaping << 1 | *carry;
    *carry = escaping >> 63;
    return escaped;
}

ptrdiff_t ss_json_length(const char *text, size_t length, int limit) {
    ptrdiff_t depth = 0;
    uint64_t carry = 0, in_string = 0;
    for (size_t start = 0; start < length; start += BLOCK) {
        const marks found = find_marks(text + start, length - start);
        /* A byte is in a string if an odd number of quotes lead up to it. */
        uint64_t odd = found.quotes & ~find_escaped(found.backslashes, &carry);
        for (unsigned shift = 1; shift < BLOCK; shift *= 2) odd ^= odd << shift;
        in_string = in_string >> 63 ? ~odd : odd;
        for (uint64_t brackets = found.brackets & ~in_string; brackets; brackets &= brackets - 1) {
            const size_t at = start + (size_t)__builtin_ctzll(brackets);
            depth += (text[at] | 0x20) == '{' ? 1 : -1;
            if (depth > limit) return -1;
            if (depth <= 0) return (ptrdiff_t)at + 1;
        }
    }
    return (ptrdiff_t)length;
}

void ss_flatten_json(char *text, size_t length, int limit) {
    ptrdiff_t depth = 0;
    bool in_string = false;
    for (size_t at = 0; at < length; at++) {
        const char byte = text[at];
        if (byte == '"') {
            in_string = !in_string;
            if (depth > limit) text[at] = ' ';
        } else if (in_string) {
            at += byte == '\\'; /* An escape is as valid in the new string as in this one. */
        } else if (byte == '[' || byte == '{') {
            if (depth++ == limit) text[at] = '"';
        } else if (byte == ']' || byte == '}') {
            if (--depth == limit) text[at] = '"';
            if (depth <= 0) return;
        } else if (depth > limit && (byte == '\\' || (unsigned char)byte < ' ')) {
            text[at] = ' ';
        }
    }
}
