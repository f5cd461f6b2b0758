#include "text/words.h"

#include <stdbool.h>

#include "dispatch_inline.h"
#include "text/batch_inline.h"

enum { CHUNK = 768, BLOCK = 32, FAST_WORD = 16, UNLIKE_BLOB = 32, LONG_WORD = 96, BLOB = 256 };
_Static_assert(CHUNK / 2 + SS_GROUP < SS_WORDS_AT_ONCE, "only the slow way, past its chunk, fills a batch");
#define STEM 0xffffffffffffu /* Six bytes. */
#define REST 0x100000001b3u /* The multiplier of the checksum of what a word's first 16 bytes leave out. */

SS_INLINE bool is_digit(uint32_t c) { return c - '0' < 10; }
SS_INLINE bool is_alphanumeric(uint32_t c) { return is_digit(c) || (c | 0x20) - 'a' < 26; }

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
    if (c < 0xe0 || left < 2 || (rest[0] & 0xc0) != 0x80 || (rest[1] & 0xc0) != 0x80) return ' ';
    const uint32_t middle = (rest[0] & 0x3fu) << 6 | (rest[1] & 0x3fu);
    if (c < 0xf0) return *at += 2, (c & 0x0f) << 12 | middle;
    if (left < 3 || (rest[2] & 0xc0) != 0x80) return ' ';
    return *at += 3, (c & 0x07) << 18 | middle << 6 | (rest[2] & 0x3fu);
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

SS_INLINE void add_word(ss_batch *batch, uint64_t hash, uint64_t head, size_t start, size_t end,
                        unsigned flags) {
    const size_t i = SS_BEFORE + batch->count++;
    batch->hashes[i] = (uint32_t)hash;
    batch->stems[i] = hash32(head & STEM);
    batch->starts[i] = (uint32_t)start;
    batch->lengths[i] = (uint32_t)SS_MIN(end - start, UINT16_MAX);
    batch->traits[i] = flags;
}

SS_INLINE unsigned capital_flag(uint8_t first) { return within(first, 'A', 'Z') * SS_CAPITAL; }

SS_INLINE unsigned flags_of(bool digits, size_t characters) {
    return (unsigned)digits * SS_DIGITS | (unsigned)(!digits & (characters >= 3)) * SS_TOPICAL;
}

SS_INLINE uint8_t is_base64(uint8_t c) {
    return ((uint8_t)(c - '/') <= 10) | ((uint8_t)((c | 0x20) - 'a') < 26) | (c == '+');
}

/* Encoded media is one word, however long: only its identity matters. Returns its end, or `start`. */
static size_t skip_blob(const uint8_t *text, size_t length, size_t start) {
    size_t end = start;
    for (; end + BLOCK <= length; end += BLOCK) {
        uint8_t all = 1;
        for (size_t i = 0; i < BLOCK; i++) all &= is_base64(text[end + i]);
        if (!all) break;
    }
    if (end - start < BLOB) return start;
    while (end < length && is_base64(text[end])) end++;
    return end;
}
_Static_assert(BLOB % BLOCK == 0, "the shortest blob is whole blocks");

/* Add the word whose first letter, `*c`, lies between `start` and `*at`. Returns whether a separator ends it,
   which is then in `*c`. It hashes an ASCII word as the quick way does. A wider character is stored as one
   byte that is not ASCII plus a running checksum. */
SS_INLINE bool read_letters(const uint8_t *text, size_t length, size_t start, size_t *at, uint32_t *c,
                            ss_batch *restrict batch) {
    uint64_t head = 0, tail = 0, rest = 0;
    size_t end, characters = 0;
    bool digits = false, separated = false;
    for (uint32_t before = 0;;) {
        const uint32_t lower = fold(*c);
        const uint64_t byte = lower < 0x80 ? lower : (lower | 0x80) & 0xff;
        if (characters < 8) head |= byte << 8 * characters;
        else if (characters < FAST_WORD) tail |= byte << 8 * (characters - 8);
        if (characters >= FAST_WORD || lower >= 0x80) rest = rest * REST + lower;
        digits |= is_digit(*c);
        end = *at;
        if (++characters == LONG_WORD || end == length || (ends_piece(before, *c) && characters >= 3)) break;
        before = *c;
        if (is_letter(*c = decode(text, length, at))) continue;
        if (!(separated = !is_glyph(*c))) *at = end;
        break;
    }
    add_word(batch, mix(head, tail ^ rest), head, start, end,
             flags_of(digits, characters) | capital_flag(text[start]));
    return separated;
}

/* The general way, a character at a time, as far as the next ASCII separator. Returns where it stopped. */
static size_t read_slowly(const uint8_t *text, size_t length, size_t offset, ss_batch *restrict batch) {
    size_t at = offset;
    uint32_t previous_glyph = 0;
    while (at < length && batch->count < SS_WORDS_AT_ONCE) {
        const size_t start = at;
        uint32_t c = decode(text, length, &at);
        if (is_glyph(c)) {
            add_word(batch, hash32(c), (uint64_t)previous_glyph << 24 | c, start, at,
                     SS_GLYPH + (previous_glyph != 0) * SS_TOPICAL);
            batch->glyphs++;
            previous_glyph = c;
            continue;
        }
        previous_glyph = 0;
        if (is_letter(c) && !read_letters(text, length, start, &at, &c, batch)) continue;
        if (text[at - 1] == c) return at - (c == '\\' && at - 1 > offset); /* It may escape a letter. */
    }
    return at;
}

/* A piece of a text, made ready for the quick way. */
typedef struct {
    /* Zero where the text has a separator. The top bit marks a word that is not plain ASCII. */
    uint8_t bytes[CHUNK + BLOCK];
    uint16_t edges[CHUNK + 2 * SS_GROUP]; /* Where stretches of those bytes start and end, in turn. */
    size_t base; /* Its offset in the text. */
} Chunk;

/* Every processor has vectors of this size. A comparison gives 0xff or 0 in each byte. */
typedef uint8_t Bytes __attribute__((vector_size(16), aligned(1), may_alias));

/* In JSON text the n of \n is no letter, and \u starts a character that may be part of the word before.
   `text` begins one byte early, and runs on for two. Clang would not vectorise a loop over single bytes. */
static void mark(const uint8_t *restrict text, size_t size, uint8_t *restrict marked) {
    for (size_t i = 0; i < size; i += sizeof(Bytes)) {
        const Bytes before = *(const Bytes *)(text + i), c = *(const Bytes *)(text + i + 1);
        const Bytes next = *(const Bytes *)(text + i + 2), after_next = *(const Bytes *)(text + i + 3);
        const Bytes escaped = (Bytes)(before == '\\'), unicode = escaped & (Bytes)(c == 'u');
        const Bytes joins = (Bytes)((next == '\\') & (after_next == 'u'));
        const Bytes plain = (Bytes)((c - '0' < 10) | ((c | 0x20) - 'a' < 26)), wide = (Bytes)(c >= 0x80);
        *(Bytes *)(marked + i) = (c | ((unicode | joins) & 0x80)) & ((plain & ~escaped) | unicode | wide);
    }
}

/* Fill a chunk with `size` bytes from `base` on, and return how many stretches it has. */
static size_t fill(Chunk *chunk, const uint8_t *text, size_t length, size_t base, size_t size) {
    const size_t blocks = (size + BLOCK - 1) / BLOCK, copied = SS_MIN(size + 2, length - base);
    uint8_t padded[1 + CHUNK + 2 * BLOCK];
    padded[0] = base ? text[base - 1] : 0;
    memcpy(padded + 1, text + base, copied);
    memset(padded + 1 + copied, 0, BLOCK + 2);
    mark(padded, blocks * BLOCK, chunk->bytes);
    memset(chunk->bytes + blocks * BLOCK, 0, BLOCK);
    chunk->base = base;
    const size_t stretches = ss_find_stretches(chunk->bytes, blocks * BLOCK, chunk->edges);
    memset(chunk->edges + 2 * stretches, 0, 2 * SS_GROUP * sizeof *chunk->edges);
    return stretches;
}

/* The quick way, for a stretch that is one ASCII word. Returns false if it is not. */
SS_INLINE bool read_plain(const Chunk *chunk, size_t stretch, size_t longest, ss_batch *restrict batch) {
    static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
    const size_t start = chunk->edges[2 * stretch], size = chunk->edges[2 * stretch + 1] - start;
    if (size > longest) return false;
    const uint8_t *word = chunk->bytes + start;
    const uint8_t *keep = (const uint8_t *)ones_then_zeros + FAST_WORD - SS_MIN(size, FAST_WORD);
    /* 0x20 makes lower case. Of letters and digits, only digits lack the bit 0x40. */
    const uint64_t head = (load64(word) | EACH_BYTE(0x20)) & load64(keep);
    const uint64_t tail = (load64(word + 8) | EACH_BYTE(0x20)) & load64(keep + 8);
    uint64_t kinds =
        (head ^ (load64(keep) & EACH_BYTE(0x40))) | (tail ^ (load64(keep + 8) & EACH_BYTE(0x40)));
    uint64_t rest = 0;
    for (size_t i = FAST_WORD; i < size; i++)
        rest = rest * REST + (word[i] | 0x20u), kinds |= word[i] ^ 0x40u;
    if (kinds & EACH_BYTE(0x80)) return false;
    add_word(batch, mix(head, tail ^ rest), head, chunk->base + start, chunk->base + start + size,
             flags_of(kinds & EACH_BYTE(0x40), size) | (*word & 0x20 ? 0u : SS_CAPITAL));
    return true;
}

/* Read the stretches from `next` on, while they are short and plain. Returns the first that is left. */
static size_t read_quickly_scalar(const Chunk *chunk, size_t next, size_t last, ss_batch *restrict batch) {
    while (next < last && read_plain(chunk, next, FAST_WORD, batch)) next++;
    return next;
}

#if defined(__x86_64__)
#include <immintrin.h>

typedef uint64_t Wide __attribute__((vector_size(32)));
typedef int32_t Group __attribute__((vector_size(32), aligned(4), may_alias));

/* (uint64_t)(uint32_t)a * (uint32_t)b */
WITH_AVX2 SS_INLINE Wide times(Wide a, Wide b) { return (Wide)_mm256_mul_epu32((__m256i)a, (__m256i)b); }

/* a & ~b */
WITH_AVX2 SS_INLINE Wide but(Wide a, Wide b) { return (Wide)_mm256_andnot_si256((__m256i)b, (__m256i)a); }

/* Sixteen bytes from each of two places. */
WITH_AVX2 SS_INLINE __m256i load_both(const uint8_t *first, const uint8_t *second) {
    return _mm256_loadu2_m128i((const void *)second, (const void *)first);
}

/* What is found of four words, each in the low half of a lane. */
typedef struct {
    Wide hash, stem, first, kinds;
} Four;

/* Every other word of a group. `bits` is eight times their lengths. */
WITH_AVX2 SS_INLINE Four read_four(const uint8_t *bytes, const uint16_t *edges, Wide bits) {
    const __m256i left = load_both(bytes + edges[0], bytes + edges[8]);
    const __m256i right = load_both(bytes + edges[4], bytes + edges[12]);
    /* past_head = ~0 << bits, past_tail = ~0 << max(bits - 64, 0), where a shift of 64 or more gives 0 */
    const __m256i ones = _mm256_set1_epi8(-1),
                  more = _mm256_subs_epu16((__m256i)bits, _mm256_set1_epi64x(64));
    const Wide past_head = (Wide)_mm256_sllv_epi64(ones, (__m256i)bits);
    const Wide past_tail = (Wide)_mm256_sllv_epi64(ones, more);
    /* first = load64(word), second = load64(word + 8) */
    const Wide first = (Wide)_mm256_unpacklo_epi64(left, right),
               second = (Wide)_mm256_unpackhi_epi64(left, right);
    const Wide head = but(first | EACH_BYTE(0x20), past_head),
               tail = but(second | EACH_BYTE(0x20), past_tail);
    /* mix(head, tail), by long multiplication */
    const Wide a = head ^ MIX_A, b = tail ^ MIX_B, low = times(a, b);
    const Wide middle = times(a >> 32, b) + (low >> 32), other = times(a, b >> 32) + (middle & UINT32_MAX);
    const Wide high = times(a >> 32, b >> 32) + (middle >> 32) + (other >> 32);
    /* hash32(head & STEM) */
    const Wide stem = (head & STEM) ^ (head & STEM) >> 29, factor = (Wide){0} + SPREAD;
    const Wide spread = (times(stem, factor) >> 32) + times(stem, factor >> 32) + times(stem >> 32, factor);
    /* In some byte, 0x80 for a mark and 0x40 for a digit. */
    const Wide kinds = but(first ^ EACH_BYTE(0x40), past_head) | but(second ^ EACH_BYTE(0x40), past_tail);
    return (Four){low ^ high, spread, first, kinds | kinds >> 32};
}

/* (uint32_t)even[0], (uint32_t)odd[0], (uint32_t)even[1], and so on */
WITH_AVX2 SS_INLINE Group interleave(Wide even, Wide odd) {
    return (Group)_mm256_blend_epi32((__m256i)even, (__m256i)(odd << 32), 0xaa);
}

/* Writes a whole group of words, and then counts only those before the first that is not plain. */
WITH_AVX2 static size_t read_quickly_avx2(const Chunk *chunk, size_t next, size_t last,
                                          ss_batch *restrict batch) {
    const size_t shift = SS_BEFORE + batch->count - next;
    for (; next < last; next += SS_GROUP) {
        const uint16_t *edges = chunk->edges + 2 * next;
        const Group both = *(const Group *)edges, starts = both & 0xffff, lengths = (both >> 16) - starts;
        const Wide bits = (Wide)(lengths << 3);
        const Four even = read_four(chunk->bytes, edges, bits & UINT32_MAX);
        const Four odd = read_four(chunk->bytes, edges + 2, bits >> 32);
        const Group kinds = interleave(even.kinds, odd.kinds), letters = (kinds & 0x40404040) == 0;
        const Group capitals = (~interleave(even.first, odd.first) & 0x20) >> 2;
        _Static_assert(0x20 >> 2 == SS_CAPITAL, "the bit that a capital lacks becomes its flag");
        *(Group *)(batch->hashes + (shift + next)) = interleave(even.hash, odd.hash);
        *(Group *)(batch->stems + (shift + next)) = interleave(even.stem, odd.stem);
        *(Group *)(batch->starts + (shift + next)) = starts + (int32_t)chunk->base;
        *(Group *)(batch->lengths + (shift + next)) = lengths;
        *(Group *)(batch->traits + (shift + next)) =
            (~letters & SS_DIGITS) | (letters & (lengths > 2) & SS_TOPICAL) | capitals;
        const Group plain = ((kinds & (int32_t)0x80808080) == 0) & ~(lengths > FAST_WORD);
        /* Bit i says that plain[i]. */
        const unsigned taken = (unsigned)_mm256_movemask_ps((__m256)plain);
        if (taken == 0xff) continue;
        next += (unsigned)__builtin_ctz(~taken);
        break;
    }
    next = SS_MIN(next, last);
    batch->count = shift + next - SS_BEFORE;
    return next;
}
#endif

/* Read a stretch that the quick way left, or its rest from `done` on. Returns where reading stopped. */
static size_t read_stretch(const uint8_t *text, size_t length, size_t start, size_t end, size_t done,
                           ss_batch *batch) {
    if (start < done) start = done;
    else if (start && text[start - 1] == '\\' && text[start] == 'u') /* Is there room for an escape? */
        start = start + 5 <= length ? start - 1 : start + 1;
    if (start == end) return end;
    done = end - start > UNLIKE_BLOB ? skip_blob(text, length, start) : start;
    if (done == start) return read_slowly(text, length, start, batch);
    add_word(batch, hash_bytes(text + start, done - start), 0, start, done, capital_flag(text[start]));
    return done;
}

void ss_read_batch(const char *characters, size_t length, size_t *offset, ss_batch *batch) {
    const uint8_t *text = (const uint8_t *)characters;
    const size_t base = *offset, limit = SS_MIN(length, base + CHUNK);
    batch->count = batch->glyphs = 0;
    if (base >= length) return;
    Chunk chunk;
    const size_t stretches = fill(&chunk, text, length, base, limit - base);
    const size_t whole = stretches - (limit < length && chunk.bytes[CHUNK - 1]); /* The last may go on. */

    size_t done = base;
    for (size_t next = 0; next < stretches && batch->count < SS_WORDS_AT_ONCE;) {
        const size_t first = chunk.edges[2 * next];
        if (base + first >= done && chunk.bytes[first] < 0x80) {
            next = CHOSEN(read_quickly)(&chunk, next, whole, batch);
            if (next == stretches) break;
            if (next < whole && read_plain(&chunk, next, UNLIKE_BLOB, batch)) {
                next++;
                continue;
            }
        }
        const size_t start = base + chunk.edges[2 * next], end = base + chunk.edges[2 * next + 1];
        if (done < end) done = read_stretch(text, length, start, end, done, batch);
        next += done >= end;
    }
    *offset = batch->count < SS_WORDS_AT_ONCE ? SS_MAX(done, limit) : done;
}
