/* The first byte is the room. Each text then has two bytes before it: its length, and its turn's flags. */
#include <stdlib.h>
#include <string.h>

#include "text/selection.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    char *bytes = malloc(size);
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
        const uint32_t about[] = {(uint32_t)turns - 1, (uint32_t)(flags >> 3) % 3, (uint32_t)taken};
        memcpy(layout + 3 * texts, about, sizeof about);
        memcpy(bytes + length, data + at, taken);
        at += taken, length += taken;
    }
    bytes = realloc(bytes, length ? length : 1); /* So that a read past the last text is caught. */
    memcpy(claims, given, size);
    if (ss_select(bytes, layout, texts, costs, claims, turns, room)) abort();

    /* What was kept stays kept, what is added fits, and nothing that is left out would fit. */
    for (size_t turn = 0; turn < turns; turn++) {
        if (given[turn] == SS_KEPT && claims[turn] != SS_KEPT) abort();
        if (given[turn] != SS_KEPT && claims[turn] == SS_KEPT) room -= costs[turn];
    }
    if (room < 0) abort();
    for (size_t turn = 0; turn < turns; turn++)
        if (claims[turn] != SS_KEPT && costs[turn] <= room) abort();
    free(bytes), free(layout), free(costs), free(given), free(claims);
    return 0;
}
