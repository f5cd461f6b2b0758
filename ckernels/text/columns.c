#include "text/columns.h"

#include "dispatch_inline.h"
#include "hash_inline.h"

static size_t find_scalar(const uint32_t *keys, size_t count, uint32_t any, uint32_t none, uint16_t *places) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        places[found] = (uint16_t)i;
        found += !!(keys[i] & any) & !(keys[i] & none);
    }
    return found;
}

static size_t filter_scalar(const uint32_t *values, const uint32_t *keys, size_t count, uint32_t none,
                            uint32_t *kept) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t key = keys[i];
        kept[found] = values[i];
        found += !(key & none);
    }
    return found;
}

static size_t find_edges_scalar(const uint8_t *bytes, size_t count, uint16_t *edges) {
    size_t found = 0;
    for (size_t block = 0; block < count; block += 32) {
        uint32_t inside = 0;
        for (unsigned i = 0; i < 32; i += 8) {
            /* Set the top bit of each byte that is not zero, and gather those bits. */
            const uint64_t eight = load64(bytes + block + i), low = eight & EACH_BYTE(0x7f);
            const uint64_t tops = (eight | (low + EACH_BYTE(0x7f))) & EACH_BYTE(0x80);
            inside |= (uint32_t)(tops * 0x0002040810204081u >> 56) << i;
        }
        for (uint32_t changes = inside ^ (inside << 1 | found % 2); changes; changes &= changes - 1)
            edges[found++] = (uint16_t)(block + (unsigned)__builtin_ctz(changes));
    }
    return found;
}

#if defined(__x86_64__)
#include <immintrin.h>

/* For each value of a byte, the places of its set bits, one in each byte. */
#define PLACE(bits, i) ((uint64_t)((bits) >> i & 1) * i << 8 * __builtin_popcount((bits) % (1 << i)))
#define PLACES(n) \
    (PLACE(n, 1) | PLACE(n, 2) | PLACE(n, 3) | PLACE(n, 4) | PLACE(n, 5) | PLACE(n, 6) | PLACE(n, 7))
#define PLACES_4(n) PLACES(n), PLACES(n + 1), PLACES(n + 2), PLACES(n + 3)
#define PLACES_16(n) PLACES_4(n), PLACES_4(n + 4), PLACES_4(n + 8), PLACES_4(n + 12)
#define PLACES_64(n) PLACES_16(n), PLACES_16(n + 16), PLACES_16(n + 32), PLACES_16(n + 48)
static const uint64_t SET_BITS[256] = {PLACES_64(0), PLACES_64(64), PLACES_64(128), PLACES_64(192)};

/* SET_BITS[bits] */
WITH_AVX2 SS_INLINE __m128i set_bits(size_t bits) { return _mm_loadl_epi64((const void *)(SET_BITS + bits)); }

/* Write the places of the set bits, counting from `*first`, which moves on by eight. */
WITH_AVX2 SS_INLINE size_t list_bits(size_t bits, __m128i *first, uint16_t *places) {
    /* places[i] = first + byte i of SET_BITS[bits] */
    _mm_storeu_si128((void *)places, _mm_add_epi16(_mm_cvtepu8_epi16(set_bits(bits)), *first));
    /* first += 8 */
    *first = _mm_add_epi16(*first, _mm_set1_epi16(8));
    return (size_t)__builtin_popcountll(bits);
}

/* Bit i says that !(keys[i] & none). */
WITH_AVX2 SS_INLINE size_t lacking(const uint32_t *keys, uint32_t none) {
    const __m256i held = _mm256_loadu_si256((const void *)keys) & _mm256_set1_epi32((int)none);
    return (unsigned)_mm256_movemask_ps((__m256)_mm256_cmpeq_epi32(held, _mm256_setzero_si256()));
}

/* How many of the last group's bits are for items past the end. */
WITH_AVX2 SS_INLINE size_t surplus(size_t bits, size_t count) {
    return (size_t)__builtin_popcountll(bits >> 1 >> (count - 1) % SS_GROUP);
}

WITH_AVX2 static size_t find_avx2(const uint32_t *keys, size_t count, uint32_t any, uint32_t none,
                                  uint16_t *places) {
    size_t found = 0, bits = 0;
    __m128i first = _mm_setzero_si128();
    for (size_t i = 0; i < count; i += SS_GROUP) {
        bits = ~lacking(keys + i, any) & lacking(keys + i, none);
        found += list_bits(bits, &first, places + found);
    }
    return found - surplus(bits, count);
}

WITH_AVX2 static size_t filter_avx2(const uint32_t *values, const uint32_t *keys, size_t count, uint32_t none,
                                    uint32_t *kept) {
    size_t found = 0, bits = 0;
    for (size_t i = 0; i < count; i += SS_GROUP) {
        bits = lacking(keys + i, none);
        /* kept[found + j] = values[i + the place of set bit j] */
        const __m256i group = _mm256_loadu_si256((const void *)(values + i));
        const __m256i packed = _mm256_permutevar8x32_epi32(group, _mm256_cvtepu8_epi32(set_bits(bits)));
        _mm256_storeu_si256((void *)(kept + found), packed);
        found += (size_t)__builtin_popcountll(bits);
    }
    return found - surplus(bits, count);
}

WITH_AVX2 static size_t find_edges_avx2(const uint8_t *bytes, size_t count, uint16_t *edges) {
    size_t found = 0, outside = (size_t)1 << 31;
    __m128i first = _mm_setzero_si128();
    for (size_t block = 0; block < count; block += 32) {
        const size_t before = outside >> 31;
        /* Bit i of `outside` says that !bytes[block + i]. */
        const __m256i group = _mm256_loadu_si256((const void *)(bytes + block));
        outside = (unsigned)_mm256_movemask_epi8(_mm256_cmpeq_epi8(group, _mm256_setzero_si256()));
        const size_t changes = outside ^ (outside << 1 | before);
#pragma GCC unroll 4
        for (unsigned i = 0; i < 32; i += 8) found += list_bits(changes >> i & 0xff, &first, edges + found);
    }
    return found;
}
#endif

size_t ss_find(const uint32_t *keys, size_t count, uint32_t any, uint32_t none, uint16_t *places) {
    return CHOSEN(find)(keys, count, any, none, places);
}

size_t ss_filter(const uint32_t *values, const uint32_t *keys, size_t count, uint32_t none, uint32_t *kept) {
    return CHOSEN(filter)(values, keys, count, none, kept);
}

size_t ss_find_stretches(const uint8_t *bytes, size_t count, uint16_t *edges) {
    const size_t found = CHOSEN(find_edges)(bytes, count, edges);
    edges[found] = (uint16_t)count;
    return (found + 1) / 2;
}
