/* Finds the places in a text where any of many regular expressions may match. It may name a place where
   none does, but never misses one. kernels/automaton.py turns the expressions into nodes. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* macOS has no uchar.h. cffi knows this type, and copies a Python string into an array of it. */
#define char32_t uint_least32_t

/* An ASCII character is its own symbol. Any other is 128 plus its lowest six bits. */
#define SS_EDGE 192 /* The symbol before and after a text. */
#define SS_SYMBOL_BYTES 25

/* Kinds of node. */
#define SS_READ 0   /* Take the next symbol, if it is in the set. */
#define SS_AHEAD 1  /* Go on if the next symbol is in the set. */
#define SS_BEHIND 2 /* Go on if the last symbol was in the set. */
#define SS_FORK 3   /* Go on to two nodes. */
#define SS_MATCH 4

#define SS_START_REACH 128 /* How many characters `ss_sift_start` reads. */

typedef struct {
    uint32_t kind;
    uint32_t argument; /* The number of its set, or a fork's second node. */
    uint32_t next;
    uint32_t expression; /* Its number. Its mark is the bit with that number, modulo 64. */
} ss_node;

typedef struct {
    uint64_t place, marks;
} ss_hit;

typedef struct ss_sieve ss_sieve;

/* The last node reads the symbol before a place, and leads to all the expressions. Each set has a bit for each
   symbol. NULL if there is no memory. */
ss_sieve *ss_new_sieve(const ss_node *nodes, size_t count, const uint8_t *sets, size_t set_bytes);
void ss_free_sieve(ss_sieve *sieve);

/* The marks of the expressions that may match at the start of a text. */
uint64_t ss_sift_start(ss_sieve *sieve, const char32_t *text, size_t length);

/* The same for each place that has any marks. `hits` has room for `length + 1`. Returns the bytes written. */
size_t ss_sift(ss_sieve *sieve, const char32_t *text, size_t length, ss_hit *hits);
