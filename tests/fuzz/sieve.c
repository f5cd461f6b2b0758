/* The first byte is the number of nodes, and each has three bytes. The rest is the text.
   The sieve is compared with a plain walk through the nodes. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "text/sieve.h"

enum { MAX_NODES = 48, SETS = 16, EVERYTHING = SETS - 1, COMPARED_PLACES = 8 };
enum { MAX_SIZE = 1500 }; /* Past the reach of the sieve, and within the stack that `walk` has. */
static const char32_t CHARACTERS[] = {'a', 'b', 0, 0x10ffff};
static const uint32_t SYMBOLS[] = {'a', 'b', 0, 191};

/* A set's number has a bit for `a`, for `b`, for the other characters and for the edge. */
static bool is_in(uint32_t set, uint32_t symbol) {
    return set >> (symbol == 'a' ? 0 : symbol == 'b' ? 1 : symbol == SS_EDGE ? 3 : 2) & 1;
}

/* `symbols` has an edge at each end, and `at` is the next to take. */
static uint64_t walk(const ss_node *nodes, uint32_t number, const uint32_t *symbols, size_t at, uint64_t *seen) {
    if (seen[at] >> number & 1) return 0;
    seen[at] |= (uint64_t)1 << number;
    const ss_node *node = &nodes[number];
    if (node->kind == SS_MATCH) return (uint64_t)1 << node->expression % 64;
    if (node->kind == SS_FORK) return walk(nodes, node->next, symbols, at, seen) | walk(nodes, node->argument, symbols, at, seen);
    if (!is_in(node->argument, symbols[at - (node->kind == SS_BEHIND)])) return 0;
    if (node->kind == SS_READ && symbols[at] == SS_EDGE) return 0;
    return walk(nodes, node->next, symbols, at + (node->kind == SS_READ), seen);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint32_t count = size ? 1 + data[0] % (MAX_NODES - 2) : 1;
    if (size < 1 + 3 * count || size > MAX_SIZE) return 0;
    /* Even and odd nodes are two expressions, which start at nodes 0 and 1 and never lead to each other. */
    ss_node nodes[MAX_NODES];
    for (uint32_t number = 0; number < count; number++) {
        const uint8_t *bytes = data + 1 + 3 * number;
        const uint32_t own = number % 2, choices = (count + 1 - own) / 2;
        const uint32_t kind = bytes[0] % 8 > SS_MATCH ? SS_READ : bytes[0] % 8;
        const uint32_t argument = kind == SS_FORK ? own + 2 * (bytes[1] % choices) : bytes[1] % SETS;
        /* Most lead to the next, and the last is a match. Otherwise few inputs would match after several steps. */
        const uint32_t next = own + 2 * ((bytes[2] % 4 == 1 ? bytes[2] / 4 : number / 2 + 1) % choices);
        nodes[number] = (ss_node){number + 2 < count ? kind : SS_MATCH, argument, next, own * data[0]};
    }
    nodes[count] = (ss_node){SS_FORK, 0, 1 % count, 0};
    nodes[count + 1] = (ss_node){SS_READ, EVERYTHING, count, 0};
    uint8_t sets[SETS][SS_SYMBOL_BYTES] = {0};
    for (uint32_t set = 0; set < SETS; set++)
        for (uint32_t symbol = 0; symbol <= SS_EDGE; symbol++) sets[set][symbol / 8] |= is_in(set, symbol) << symbol % 8;

    const uint8_t *rest = data + 1 + 3 * count;
    const size_t length = size - 1 - 3 * count;
    char32_t *text = malloc(length * sizeof *text);
    uint32_t *symbols = malloc((length + 2) * sizeof *symbols);
    uint64_t *seen = malloc((length + 2) * sizeof *seen), *marks = calloc(length + 1, sizeof *marks);
    ss_hit *hits = malloc((length + 1) * sizeof *hits);
    symbols[0] = symbols[length + 1] = SS_EDGE;
    for (size_t at = 0; at < length; at++) text[at] = CHARACTERS[rest[at] % 4], symbols[at + 1] = SYMBOLS[rest[at] % 4];

    ss_sieve *sieve = ss_new_sieve(nodes, count + 2, sets[0], sizeof sets);
    ss_sift(sieve, text, length / 2, hits); /* So that some moves are known, and the states may be full. */
    const size_t found = ss_sift(sieve, text, length, hits) / sizeof *hits;
    for (size_t at = 0; at < found; at++) {
        if (at && hits[at].place <= hits[at - 1].place) abort();
        marks[hits[at].place] = hits[at].marks;
    }
    marks[0] &= ss_sift_start(sieve, text, length);
    for (size_t place = 0; place <= length; place += 1 + length / COMPARED_PLACES) {
        memset(seen, 0, (length + 2) * sizeof *seen);
        if (walk(nodes, count, symbols, place + 1, seen) & ~marks[place]) abort();
    }
    ss_free_sieve(sieve);
    free(text), free(symbols), free(seen), free(marks), free(hits);
    return 0;
}
