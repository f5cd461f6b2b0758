/* The first byte is the room. Each text then has two bytes before it: its length, and its turn's flags.
   A byte from 0x80 up stands for a character that is not ASCII, and takes its low bits from the next. */
#include <stdlib.h>
#include <string.h>

#include "dispatch.h"
#include "text/selection.h"
#include "text/wide.h"

static const uint32_t PAGES[] = {0x80,   0x400,  0xe00,  0x3000, 0x3f80,  0x4e00,  0x6c00,  0x9f80,
                                 0xac00, 0xd800, 0xfe80, 0xff80, 0x14e00, 0x1f600, 0x20000, 0x10ff00};

/* With no more room than the header asks for. */
static void part(const uint32_t *points, uint32_t length, uint32_t size) {
    uint32_t *pairs = malloc(size / 3 * sizeof *pairs);
    char *rest = malloc(size);
    ss_part_han(points, length, pairs, rest);
    free(pairs), free(rest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    ss_choose_path(data[0] & 1);
    uint32_t *points = malloc(size * sizeof *points), *lengths = malloc(size * sizeof *lengths);
    uint32_t *sizes = malloc(size * sizeof *sizes);
    uint32_t *layout = malloc(2 * size * sizeof *layout);
    int64_t *costs = calloc(size, sizeof *costs), room = 4 * data[0];
    uint8_t *given = calloc(size, 1), *claims = malloc(size);
    size_t texts = 0, turns = 1, length = 0;
    for (size_t at = 1; at + 2 <= size; texts++) {
        const size_t wanted = data[at] * (data[at] > 200 ? 16u : 1u), flags = data[at + 1];
        at += 2;
        const size_t taken = wanted < size - at ? wanted : size - at;
        turns += flags & 1;
        given[turns - 1] = (uint8_t)((flags >> 1) % 3);
        costs[turns - 1] += (int64_t)(taken * (flags >> 6));
        layout[2 * texts] = (uint32_t)turns - 1, layout[2 * texts + 1] = (uint32_t)(flags >> 3) % 3;
        lengths[texts] = (uint32_t)taken;
        for (const size_t end = at + taken; at < end; at++)
            points[length++] = data[at] < 0x80 ? data[at] : PAGES[data[at] & 15] + data[(at + 1) % size];
    }
    points =
        realloc(points, length ? length * sizeof *points : 1); /* So that a read past the end is caught. */
    ss_utf8_sizes(points, lengths, texts, sizes);
    for (size_t text = 0, at = 0; text < texts; at += lengths[text++])
        part(points + at, lengths[text], sizes[text]);
    memcpy(claims, given, size);
    if (ss_select(points, lengths, sizes, layout, texts, costs, claims, turns, room)) abort();

    /* What was kept stays kept, what is added fits, and nothing that is left out would fit. */
    for (size_t turn = 0; turn < turns; turn++) {
        if (given[turn] == SS_KEPT && claims[turn] != SS_KEPT) abort();
        if (given[turn] != SS_KEPT && claims[turn] == SS_KEPT) room -= costs[turn];
    }
    if (room < 0) abort();
    for (size_t turn = 0; turn < turns; turn++)
        if (claims[turn] != SS_KEPT && costs[turn] <= room) abort();
    free(points), free(lengths), free(sizes), free(layout), free(costs), free(given), free(claims);
    return 0;
}
