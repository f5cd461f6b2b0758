/* A deterministic automaton that is built as texts need it. Each state is a set of nodes. */
#include "text/sieve.h"

#include <stdbool.h>
#include <stdlib.h>

#include "hash_inline.h"

enum {
    MAX_STATES = 4096,
    BUCKETS = 2 * MAX_STATES,
    MAX_MEMBERS = 1 << 17, /* Of all states together, besides room for the largest. */
    REACH = 1024,          /* An expression that is undecided after so many characters may match. */
};
/* States that are always there. ANY stands in for one that there is no room for. */
enum { UNKNOWN, DEAD, ANY, ROOT };

typedef struct {
    uint32_t first, count; /* Its members, which are the nodes that wait for a symbol. */
    uint64_t matched, undecided; /* Marks. */
    uint16_t moves[SS_EDGE + 1]; /* The number of the state that each symbol leads to. */
} state;

struct ss_sieve {
    ss_node *nodes;
    uint8_t *sets;
    uint32_t node_count, state_count, member_count;
    uint32_t *members;
    /* For working out a move. A visit is twice a node's number, plus 1 if the symbol has been taken. */
    uint32_t *visits, visit_count;
    bool *is_visited;
    uint16_t buckets[BUCKETS];
    state states[MAX_STATES];
};

SS_INLINE uint32_t symbol_of(char32_t character) { return SS_MIN(character, 128 | (character & 63)); }

SS_INLINE uint64_t mark_of(const ss_node *node) { return (uint64_t)1 << node->expression % 64; }

static void forget_states(ss_sieve *sieve) {
    memset(sieve->buckets, 0, sizeof sieve->buckets);
    for (size_t symbol = 0; symbol <= SS_EDGE; symbol++) sieve->states[DEAD].moves[symbol] = DEAD;
    sieve->states[ANY] = (state){.matched = UINT64_MAX};
    sieve->states[ROOT] = (state){.count = 1};
    sieve->members[0] = sieve->node_count - 1;
    sieve->state_count = ROOT + 1, sieve->member_count = 1;
}

/* Only between texts, as a search holds the numbers of states. */
SS_INLINE void make_room(ss_sieve *sieve) {
    if (sieve->state_count > MAX_STATES / 4 * 3 || sieve->member_count > MAX_MEMBERS / 4 * 3) forget_states(sieve);
}

ss_sieve *ss_new_sieve(const ss_node *nodes, size_t count, const uint8_t *sets, size_t set_bytes) {
    ss_sieve *sieve = calloc(1, sizeof *sieve);
    if (!sieve) return NULL;
    sieve->node_count = (uint32_t)count;
    sieve->nodes = calloc(count, sizeof *nodes);
    sieve->sets = malloc(set_bytes);
    sieve->members = calloc(MAX_MEMBERS + count, sizeof *sieve->members);
    sieve->visits = calloc(2 * count, sizeof *sieve->visits);
    sieve->is_visited = calloc(2 * count, sizeof *sieve->is_visited);
    if (!sieve->nodes || !sieve->sets || !sieve->members || !sieve->visits || !sieve->is_visited) {
        ss_free_sieve(sieve);
        return NULL;
    }
    memcpy(sieve->nodes, nodes, count * sizeof *nodes);
    memcpy(sieve->sets, sets, set_bytes);
    forget_states(sieve);
    return sieve;
}

void ss_free_sieve(ss_sieve *sieve) {
    free(sieve->nodes), free(sieve->sets), free(sieve->members), free(sieve->visits), free(sieve->is_visited), free(sieve);
}

SS_INLINE void visit(ss_sieve *sieve, uint32_t node, bool is_taken) {
    const uint32_t key = 2 * node + is_taken;
    if (!sieve->is_visited[key]) sieve->is_visited[key] = true, sieve->visits[sieve->visit_count++] = key;
}

/* Visit every node that a symbol leads to from a state. Returns the marks that have matched by then. */
static uint64_t visit_all(ss_sieve *sieve, const state *from, uint32_t symbol) {
    uint64_t matched = from->matched;
    for (uint32_t at = 0; at < from->count; at++) visit(sieve, sieve->members[from->first + at], false);
    for (uint32_t at = 0; at < sieve->visit_count; at++) {
        const ss_node *node = &sieve->nodes[sieve->visits[at] / 2];
        const bool is_taken = sieve->visits[at] & 1;
        if (node->kind == SS_MATCH) {
            matched |= mark_of(node);
        } else if (node->kind == SS_FORK) {
            visit(sieve, node->next, is_taken), visit(sieve, node->argument, is_taken);
        } else {
            const bool is_in_set = sieve->sets[node->argument * SS_SYMBOL_BYTES + symbol / 8] >> symbol % 8 & 1;
            if (node->kind == SS_BEHIND) {
                /* Behind a look-ahead, the last symbol is no longer known. */
                if (is_in_set || !is_taken) visit(sieve, node->next, is_taken);
            } else if (is_in_set && !is_taken) {
                visit(sieve, node->next, node->kind == SS_READ);
            }
        }
    }
    return matched;
}

/* The state whose members are the visited nodes that wait for a symbol, and whose mark is still in doubt. */
static uint16_t state_of_visits(ss_sieve *sieve, uint64_t matched) {
    state made = {.first = sieve->member_count, .matched = matched};
    uint32_t hash = hash32(matched);
    for (uint32_t at = 0; at < sieve->visit_count; at++) {
        const uint32_t number = sieve->visits[at] / 2;
        const ss_node *node = &sieve->nodes[number];
        if (sieve->visits[at] & 1 && node->kind <= SS_AHEAD && !(mark_of(node) & matched)) {
            sieve->members[made.first + made.count++] = number;
            made.undecided |= mark_of(node), hash += hash32(number + 1);
        }
    }
    if (!made.count && !matched) return DEAD;
    for (; sieve->buckets[hash % BUCKETS]; hash++) {
        const state *known = &sieve->states[sieve->buckets[hash % BUCKETS]];
        bool is_same = known->count == made.count && known->matched == matched;
        for (uint32_t at = 0; is_same && at < known->count; at++)
            is_same = sieve->is_visited[2 * sieve->members[known->first + at] + 1];
        if (is_same) return sieve->buckets[hash % BUCKETS];
    }
    if (sieve->state_count == MAX_STATES || made.first + made.count > MAX_MEMBERS) return ANY;
    sieve->member_count += made.count;
    sieve->states[sieve->state_count] = made;
    return sieve->buckets[hash % BUCKETS] = (uint16_t)sieve->state_count++;
}

__attribute__((noinline)) static uint16_t learn_move(ss_sieve *sieve, size_t from, uint32_t symbol) {
    const uint16_t to = state_of_visits(sieve, visit_all(sieve, &sieve->states[from], symbol));
    while (sieve->visit_count) sieve->is_visited[sieve->visits[--sieve->visit_count]] = false;
    return sieve->states[from].moves[symbol] = to;
}

SS_INLINE size_t move(ss_sieve *sieve, size_t from, uint32_t symbol) {
    const size_t to = sieve->states[from].moves[symbol];
    return to == UNKNOWN ? learn_move(sieve, from, symbol) : to;
}

__attribute__((noinline)) static uint64_t marks_at(ss_sieve *sieve, const char32_t *text, size_t length, size_t place, size_t reach) {
    size_t now = move(sieve, ROOT, place ? symbol_of(text[place - 1]) : SS_EDGE);
    const size_t end = SS_MIN(length, place + reach);
    for (size_t at = place; at < end && sieve->states[now].count; at++) now = move(sieve, now, symbol_of(text[at]));
    if (end == place + reach) return sieve->states[now].matched | sieve->states[now].undecided;
    return sieve->states[move(sieve, now, SS_EDGE)].matched;
}

SS_INLINE bool add_hit(ss_sieve *sieve, const char32_t *text, size_t length, size_t place, ss_hit *hit) {
    *hit = (ss_hit){place, marks_at(sieve, text, length, place, REACH)};
    return hit->marks;
}

uint64_t ss_sift_start(ss_sieve *sieve, const char32_t *text, size_t length) {
    make_room(sieve);
    return marks_at(sieve, text, length, 0, SS_START_REACH);
}

size_t ss_sift(ss_sieve *sieve, const char32_t *text, size_t length, ss_hit *hits) {
    make_room(sieve);
    const state *states = sieve->states;
    size_t count = 0;
    /* Three characters rule out most places. Each symbol moves the states of several places, with one branch. */
    size_t after_none = states[ROOT].moves[SS_EDGE], after_one = DEAD, after_two = DEAD;
    for (size_t at = 0; at < length; at++) {
        const uint32_t symbol = symbol_of(text[at]);
        const size_t after_three = states[after_two].moves[symbol];
        after_two = states[after_one].moves[symbol];
        after_one = states[after_none].moves[symbol];
        after_none = states[ROOT].moves[symbol];
        if (__builtin_expect(after_three != DEAD, false)) count += add_hit(sieve, text, length, at - 2, hits + count);
    }
    for (size_t place = length - SS_MIN(length, 2); place <= length; place++)
        count += add_hit(sieve, text, length, place, hits + count);
    return count * sizeof *hits;
}
