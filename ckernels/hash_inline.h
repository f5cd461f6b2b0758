/* Seeded constant hashes, so that replicas agree. Private to the C files. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are loaded as little-endian integers");

#define SS_INLINE static inline __attribute__((always_inline))
#define SS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define EACH_BYTE(value) (0x0101010101010101u * (value))

SS_INLINE uint64_t load64(const void *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

#define MIX_A 0x9e3779b97f4a7c15u
#define MIX_B 0xc2b2ae3d27d4eb4fu
#define SPREAD 0xbf58476d1ce4e5b9u

/* Fold the 128-bit product of two values into 64 bits. */
SS_INLINE uint64_t mix(uint64_t a, uint64_t b) {
    const __uint128_t product = (__uint128_t)(a ^ MIX_A) * (b ^ MIX_B);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Cheaper, for one value. */
SS_INLINE uint32_t hash32(uint64_t value) { return (uint32_t)((value ^ value >> 29) * SPREAD >> 32); }

SS_INLINE uint64_t hash_bytes(const uint8_t *bytes, size_t length) {
    uint64_t hash = length;
    for (; length > 16; bytes += 16, length -= 16) hash = mix(load64(bytes), load64(bytes + 8) ^ hash);
    uint8_t tail[16] = {0};
    if (length) memcpy(tail, bytes, length);
    return mix(mix(load64(tail), load64(tail + 8) ^ hash), 1);
}
