#include "text/wide.h"

#include <stdbool.h>

#include "dispatch_inline.h"
#include "hash_inline.h"

/* The loops over a block have no branches, so that compilers make vector code of them. */
enum { BLOCK = 64 };
enum { IS_HAN, IS_CHOSEN, IS_REST, IS_WIDE }; /* The bits of a character's class. */

SS_INLINE bool is_han(uint32_t c) { return c - 0x4000 < 0x6000; }
SS_INLINE unsigned trailing_bytes(uint32_t c) {
    return (unsigned)(((int32_t)c > 0x7f) + ((int32_t)c > 0x7ff) + ((int32_t)c > 0xffff));
}

SS_INLINE uint32_t utf8_size_body(const uint32_t *points, uint32_t length) {
    uint32_t size = length;
    for (size_t at = 0; at < length; at++) size += trailing_bytes(points[at]);
    return size;
}
ON_EACH_PATH(uint32_t, utf8_size, (const uint32_t *points, uint32_t length), (points, length))

/* Write each character's lowest byte, and tell whether they are all ASCII. */
SS_INLINE bool narrow(const uint32_t *restrict block, uint8_t *restrict bytes) {
    uint32_t any = 0;
    for (size_t i = 0; i < BLOCK; i++) any |= block[i], bytes[i] = (uint8_t)block[i];
    return any < 0x80;
}

/* Give each character its class, and turn the bytes of those that are not ASCII into spaces. */
SS_INLINE void classify(const uint32_t *restrict block, uint8_t *restrict bytes, uint8_t *restrict classes) {
    uint8_t pages[BLOCK]; /* Of 256 characters. Beyond 0xffff, any that has neither Han nor punctuation. */
    for (size_t i = 0; i < BLOCK; i++) pages[i] = (uint8_t)((int32_t)block[i] > 0xffff ? 1 : block[i] >> 8);
    for (size_t i = 0; i < BLOCK; i++) {
        const uint8_t page = pages[i], low = bytes[i];
        const uint8_t ascii = (page | (low & 0x80)) ? 0 : 0xff,
                      han = (uint8_t)(page - 0x40) < 0x60 ? 0xff : 0;
        const uint8_t punctuation = (page == 0xff ? 0xff : 0) | ((page ^ 0x30) | (low & 0xc0) ? 0 : 0xff);
        const uint8_t rest = (uint8_t)~(han | punctuation), chosen = low & 7 ? 0 : 0xff;
        classes[i] = (uint8_t)((han & 1 << IS_HAN) | (chosen & 1 << IS_CHOSEN) | (rest & 1 << IS_REST) |
                               (rest & ~ascii & 1 << IS_WIDE));
        bytes[i] = (uint8_t)((low & ascii) | (' ' & ~ascii));
    }
}

/* One bit of each character's class. */
SS_INLINE uint64_t mask_of(const uint8_t *classes, unsigned bit) {
    uint64_t mask = 0;
    for (unsigned i = 0; i < BLOCK; i += 8)
        mask |= (load64(classes + i) >> bit & EACH_BYTE(1)) * 0x0102040810204080u >> 56 << i;
    return mask;
}

/* The stretches of `rest` that can hold a term: three characters, two that are not ASCII, or any number at
   an edge of the block. Most stretches between Han are a line break or a short number. */
SS_INLINE uint64_t long_enough(uint64_t rest, uint64_t wide) {
    const uint64_t starts = rest & ~(~rest >> 1) & (~(~rest >> 2) | wide | 1);
    return (starts | starts << 1 | starts << 2 | 1) & rest;
}

SS_INLINE char *write_wide(uint32_t c, char *out) {
    unsigned left = trailing_bytes(c);
    *out++ = (char)(0xff80u >> left | c >> 6 * left);
    while (left--) *out++ = (char)(0x80 | (c >> 6 * left & 0x3f));
    return out;
}

SS_INLINE ss_parted part_han_body(const uint32_t *points, size_t length, uint32_t *pairs, char *rest) {
    uint32_t *pair = pairs;
    char *out = rest;
    uint64_t han = 0, others = 0;
    for (size_t base = 0; base < length; base += BLOCK) {
        const size_t left = length - base, count = SS_MIN(left, BLOCK);
        const uint32_t *block = points + base;
        uint32_t padded[BLOCK];
        uint8_t bytes[BLOCK], classes[BLOCK];
        if (left < BLOCK) block = memcpy(memset(padded, 0, sizeof padded), block, left * sizeof *block);
        if (narrow(block, bytes)) {
            out = (char *)memcpy(out, bytes, count) + count;
            han = 0, others = UINT64_MAX;
            continue;
        }
        classify(block, bytes, classes);
        const uint64_t han_before = han >> 63, others_before = others >> 63;
        han = mask_of(classes, IS_HAN);
        others = long_enough(mask_of(classes, IS_REST), mask_of(classes, IS_WIDE));

        const uint64_t present = UINT64_MAX >> (BLOCK - count);
        const uint64_t han_after = left > BLOCK && is_han(block[BLOCK]);
        const uint64_t firsts = ~(han << 1 | han_before) & (left > BLOCK ? present : present >> 1);
        const uint64_t chosen = mask_of(classes, IS_CHOSEN) & (han >> 1 | han_after << 63);
        for (uint64_t starts = han & (firsts | chosen); starts; starts &= starts - 1) {
            const uint32_t *first = block + __builtin_ctzll(starts);
            *pair++ = first[0] << 16 ^ first[1];
        }
        for (uint64_t kept = (others | others << 1 | others_before) & present; kept; kept &= kept - 1) {
            const int i = __builtin_ctzll(kept);
            if (classes[i] >> IS_WIDE) out = write_wide(block[i], out);
            else *out++ = (char)bytes[i];
        }
    }
    return (ss_parted){(size_t)(pair - pairs), (size_t)(out - rest)};
}
ON_EACH_PATH(ss_parted, part_han, (const uint32_t *points, size_t length, uint32_t *pairs, char *rest),
             (points, length, pairs, rest))

void ss_utf8_sizes(const uint32_t *points, const uint32_t *lengths, size_t text_count, uint32_t *sizes) {
    for (size_t text = 0; text < text_count; points += lengths[text++])
        sizes[text] = utf8_size(points, lengths[text]);
}

ss_parted ss_part_han(const uint32_t *points, size_t length, uint32_t *pairs, char *rest) {
    return part_han(points, length, pairs, rest);
}
