#include "text/words.h"

#include <stdbool.h>

#include "dispatch.h"
#include "hash_inline.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { BLOCK = 64, CHUNK = 12 * BLOCK, FAST_WORD = 16, LONG_WORD = 96, STEM = 6, BLOB = 256 };
#define EACH_BYTE(value) (0x0101010101010101u * (value))

SS_INLINE bool is_digit(uint32_t c) { return c - '0' < 10; }
SS_INLINE bool is_alphanumeric(uint32_t c) { return is_digit(c) || (c | 0x20) - 'a' < 26; }

/* Bit i of each mask says whether byte i can be part of a word: a letter, a digit, or not ASCII. */
static void classify_scalar(const uint8_t *text, size_t blocks, uint64_t *masks) {
    for (size_t block = 0; block < blocks; block++) {
        uint64_t mask = 0;
        for (unsigned i = 0; i < BLOCK; i += 8) {
            /* Eight bytes at once: adding 128 - n sets a byte's top bit if it is at least n. */
            const uint64_t bytes = load64(text + block * BLOCK + i), low = bytes & EACH_BYTE(0x7f);
            const uint64_t folded = low | EACH_BYTE(0x20);
            const uint64_t digit = (low + EACH_BYTE(128 - '0')) & ~(low + EACH_BYTE(127 - '9'));
            const uint64_t letter = (folded + EACH_BYTE(128 - 'a')) & ~(folded + EACH_BYTE(127 - 'z'));
            mask |= ((bytes | digit | letter) & EACH_BYTE(0x80)) * 0x0002040810204081u >> 56 << i;
        }
        masks[block] = mask;
    }
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void classify_avx2(const uint8_t *text, size_t blocks,
                                                          uint64_t *masks) {
    for (size_t half = 0; half < 2 * blocks; half++) {
        const __m256i bytes = _mm256_loadu_si256((const __m256i *)(text + half * 32));
        const __m256i folded = _mm256_or_si256(bytes, _mm256_set1_epi8(0x20));
        /* byte > '0' - 1 && !(byte > '9'), and likewise for letters */
        const __m256i digit = _mm256_andnot_si256(_mm256_cmpgt_epi8(bytes, _mm256_set1_epi8('9')),
                                                  _mm256_cmpgt_epi8(bytes, _mm256_set1_epi8('0' - 1)));
        const __m256i letter = _mm256_andnot_si256(_mm256_cmpgt_epi8(folded, _mm256_set1_epi8('z')),
                                                   _mm256_cmpgt_epi8(folded, _mm256_set1_epi8('a' - 1)));
        /* The top bit of each byte, which bytes that are not ASCII already have. */
        const int mask = _mm256_movemask_epi8(_mm256_or_si256(bytes, _mm256_or_si256(digit, letter)));
        memcpy((uint8_t *)masks + half * sizeof mask, &mask, sizeof mask);
    }
}
#endif

static void classify(const uint8_t *text, size_t length, uint64_t *masks) {
    const size_t blocks = length / BLOCK;
#if defined(__x86_64__)
    (ss_path >= SS_AVX2 ? classify_avx2 : classify_scalar)(text, blocks, masks);
#else
    classify_scalar(text, blocks, masks);
#endif
    uint8_t tail[BLOCK] = {0};
    memcpy(tail, text + blocks * BLOCK, length % BLOCK);
    classify_scalar(tail, 1, masks + blocks);
}

/* Read one character, from UTF-8 or from a JSON escape. What is invalid reads as a space. */
SS_INLINE uint32_t decode(const uint8_t *text, size_t length, size_t *at) {
    uint32_t c = text[(*at)++];
    const uint8_t *rest = text + *at;
    const size_t left = length - *at;
    if (c == '\\' && left >= 5 && rest[0] == 'u') {
        c = 0;
        for (unsigned i = 1; i <= 4; i++) {
            if (!is_digit(rest[i]) && (rest[i] | 0x20u) - 'a' >= 6) return ' ';
            c = c << 4 | ((rest[i] & 15u) + 9 * (rest[i] >> 6));
        }
        *at += 5;
        return c;
    }
    if (c < 0x80) return c;
    if (c >= 0xc2 && c < 0xe0 && left && (rest[0] & 0xc0) == 0x80)
        return ++*at, (c & 0x1f) << 6 | (rest[0] & 0x3fu);
    const unsigned more = 2u + (c >= 0xf0);
    if (c < 0xe0 || left < more) return ' ';
    c &= 0x3fu >> more;
    if ((rest[0] & 0xc0) != 0x80 || (rest[1] & 0xc0) != 0x80 || (rest[more - 1] & 0xc0) != 0x80) return ' ';
    c = c << 12 | (rest[0] & 0x3fu) << 6 | (rest[1] & 0x3fu);
    *at += more;
    return more == 2 ? c : c << 6 | (rest[2] & 0x3fu);
}

SS_INLINE bool within(uint32_t c, uint32_t first, uint32_t last) { return c - first <= last - first; }

/* Han and kana: each character is taken as a word. */
SS_INLINE bool is_glyph(uint32_t c) {
    return c >= 0x3040 && (c <= 0x9fff || within(c, 0xf900, 0xfaff) || within(c, 0x20000, 0x3ffff));
}

/* Thai, Lao, Tibetan, Myanmar and Khmer have letters but no spaces. Cutting between certain pairs of
   letters gives pieces of about a word's length, and the same pieces wherever a passage recurs. */
SS_INLINE bool ends_piece(uint32_t before, uint32_t c) {
    return c >= 0xe00 && (c <= 0x109f || within(c, 0x1780, 0x17ff)) && mix(before, c) % 4 == 0;
}

/* Everything but the blocks of punctuation, symbols and emoji. */
SS_INLINE bool is_letter(uint32_t c) {
    if (c < 0xc0) return is_alphanumeric(c);
    if (c < 0x600) return (c | 0x20) != 0xf7; /* The signs of multiplication and division. */
    if (c < 0x2000) return c != 0x60c && c != 0x61f && c != 0x964;
    return within(c, 0x2c00, 0x2dff) || within(c, 0xa000, 0xd7ff) || within(c, 0xfb00, 0xfdff);
}

/* Lower case for Latin-1, Greek and Cyrillic. */
SS_INLINE uint32_t fold(uint32_t c) {
    if (c >= 0x430) return c;
    if (c >= 0x400) return c + (c < 0x410 ? 0x50 : 0x20);
    return c + 0x20u * (within(c, 'A', 'Z') || within(c, 0xc0, 0xde) || within(c, 0x391, 0x3a9));
}

SS_INLINE ss_word make_word(uint64_t hash, uint64_t head, size_t start, size_t end, unsigned flags) {
    return (ss_word){(uint32_t)hash, hash32(head & 0xffffffffffffu), (uint32_t)start,
                     (uint16_t)SS_MIN(end - start, UINT16_MAX), (uint16_t)flags};
}

SS_INLINE unsigned flags_of(bool digits, size_t characters) {
    return (unsigned)digits * SS_DIGITS | (unsigned)(!digits & (characters >= 3)) * SS_TOPICAL;
}

/* Encoded media is one word, however long: only its identity matters. Returns its end, or `start`. */
static size_t skip_blob(const uint8_t *text, size_t length, size_t start) {
    size_t end = start;
    while (end < length && (is_alphanumeric(text[end]) | (text[end] == '+') | (text[end] == '/'))) end++;
    return end - start >= BLOB ? end : start;
}

/* The general way, a character at a time, as far as the next ASCII separator. It hashes an ASCII word as
   the quick way does. A wider character is stored as one byte that is not ASCII plus a running checksum. */
static size_t read_slowly(const uint8_t *text, size_t length, size_t *offset, ss_word *words, size_t room) {
    size_t count = 0, at = *offset;
    uint32_t previous_glyph = 0;
    for (bool ended = false; !ended && at < length && count < room;) {
        const size_t start = at;
        size_t end = at, characters = 0;
        uint64_t packed[2] = {0, 0}, rest = 0;
        uint32_t before = 0;
        bool digits = false;
        while (at < length && characters < LONG_WORD) {
            const uint32_t c = decode(text, length, &at);
            if (is_glyph(c)) {
                if (characters) {
                    at = end;
                    break;
                }
                words[count++] = make_word(hash32(c), (uint64_t)previous_glyph << 24 | c, start, at,
                                           SS_GLYPH + (previous_glyph != 0) * SS_TOPICAL);
                previous_glyph = c;
                break;
            }
            previous_glyph = 0;
            if (!is_letter(c)) {
                ended = text[at - 1] == c;
                at -= ended && c == '\\' && at - 1 > *offset; /* The caller skips the escaped letter. */
                break;
            }
            const uint32_t lower = fold(c);
            const uint64_t byte = lower < 0x80 ? lower : (lower | 0x80) & 0xff;
            if (characters < FAST_WORD) packed[characters / 8] |= byte << characters % 8 * 8;
            if (characters >= FAST_WORD || lower >= 0x80) rest = rest * 0x100000001b3u + lower;
            digits |= is_digit(c);
            characters++;
            end = at;
            if (characters >= 3 && ends_piece(before, c)) break;
            before = c;
        }
        if (characters)
            words[count++] = make_word(mix(packed[0], packed[1] ^ rest), packed[0], start, end,
                                       flags_of(digits, characters));
    }
    *offset = at;
    return count;
}

/* List the offsets at which words start and end, in turn. A word that reaches `length` ends there. */
SS_INLINE size_t find_edges(const uint8_t *text, size_t length, uint16_t *edges) {
    uint64_t masks[CHUNK / BLOCK + 1], carry = 0;
    classify(text, length, masks);
    size_t count = 0;
    for (unsigned block = 0; block <= length / BLOCK; block++) {
        uint64_t changes = masks[block] ^ (masks[block] << 1 | carry);
        carry = masks[block] >> 63;
        for (; changes; changes &= changes - 1)
            edges[count++] = (uint16_t)(block * BLOCK + (unsigned)__builtin_ctzll(changes));
    }
    return count;
}

size_t ss_words(const char *characters, size_t length, size_t *offset, ss_word *words) {
    static const uint8_t ones_then_zeros[2 * FAST_WORD] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                           255, 255, 255, 255, 255, 255, 255, 255};
    const uint8_t *text = (const uint8_t *)characters;
    const size_t base = *offset, limit = SS_MIN(length, base + CHUNK);
    if (base >= length) return 0;
    uint16_t edges[CHUNK + 2];
    const size_t edge_count = find_edges(text + base, limit - base, edges);

    size_t count = 0, done = base, edge = 0;
    for (; edge < edge_count && count < SS_WORDS_AT_ONCE; edge += 2) {
        size_t start = base + edges[edge];
        const size_t end = base + edges[edge + 1];
        if (end <= done) continue;
        bool slow = end - start > FAST_WORD || end == limit || start + FAST_WORD >= length || start < done;
        if (start < done) start = done;
        else if (start && text[start - 1] == '\\' && text[start] < 0x80) {
            /* JSON text: the n of \n is no letter, and \u starts a character. */
            const bool unicode = text[start] == 'u' && start + 5 <= length;
            slow |= unicode;
            start = unicode ? start - 1 : start + 1;
            if (start == end) {
                done = end;
                continue;
            }
        }
        if (!slow) {
            const uint8_t *keep = ones_then_zeros + FAST_WORD - (end - start);
            const uint64_t keep_head = load64(keep), keep_tail = load64(keep + 8);
            const uint64_t head = load64(text + start) & keep_head,
                           tail = load64(text + start + 8) & keep_tail;
            if (!((head | tail) & EACH_BYTE(0x80)) &&
                (text[end] != '\\' || end + 1 == length || text[end + 1] != 'u')) {
                /* Of letters and digits, only digits lack the bit 0x40, and 0x20 makes lower case. */
                const bool digits = ((~head & keep_head) | (~tail & keep_tail)) & EACH_BYTE(0x40);
                const uint64_t lower = head | (keep_head & EACH_BYTE(0x20));
                words[count++] = make_word(mix(lower, tail | (keep_tail & EACH_BYTE(0x20))), lower, start,
                                           end, flags_of(digits, end - start));
                done = end;
                continue;
            }
        }
        done = end - start > 2 * FAST_WORD ? skip_blob(text, length, start) : start;
        if (done > start)
            words[count++] = make_word(hash_bytes(text + start, done - start), 0, start, done, 0);
        else count += read_slowly(text, length, &done, words + count, SS_WORDS_AT_ONCE - count);
        if (done < end) edge -= 2; /* The rest of this stretch is still to be read. */
    }
    *offset = count < SS_WORDS_AT_ONCE ? SS_MAX(done, limit) : done;
    return count;
}
