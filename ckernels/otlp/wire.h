/* Reads an OTLP trace request in its protobuf form, without building objects from it.
 *
 * It talks to Python in MessagePack, which one library call turns into objects.
 * A span's key is its trace id followed by its span id. Spans without valid ids are passed over. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SS_WIRE_OK 0
#define SS_WIRE_MALFORMED 1
#define SS_WIRE_TOO_DEEP 2
#define SS_WIRE_TOO_MANY 3
#define SS_WIRE_NO_MEMORY 4
#define SS_WIRE_BAD_IDS 5 /* Only with `reads_all`. */

/* Messages within messages, as in the protobuf libraries. */
#define SS_WIRE_MAX_DEPTH 100
/* Events, arrays and maps on the spans that are read. Two bytes of input can ask for one of these. */
#define SS_WIRE_MAX_CONTAINERS 1000000
/* The extension type of text that may not be valid UTF-8: with `raw_text`, any beyond ASCII. */
#define SS_WIRE_RAW_TEXT 1

#define SS_WIRE_NAME_SLOTS 2048
#define SS_WIRE_PREFIXES 64
#define SS_WIRE_WATCHED_BYTES 2097152
#define SS_WIRE_RECENT_SLOTS 131072

/* Output that grows as needed. Start with zeros and end with `ss_wire_free`. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    int status;
} ss_wire_output;

/* A set of attribute keys. Start with zeros. */
typedef struct {
    const uint8_t *slots[SS_WIRE_NAME_SLOTS], *prefixes[SS_WIRE_PREFIXES];
    size_t count, prefix_count;
} ss_wire_names;

/* `name` starts with its length, and must outlive the set. Gives 0 if there is no room. */
int ss_wire_add_name(ss_wire_names *names, const uint8_t *name, int is_prefix);

/* Where a span lies in its trace. */
typedef struct {
    uint8_t key[24];
    uint64_t parent_id, start_ns, end_ns;
    _Bool remote; /* Its parent is, or may be, in another process. */
} ss_wire_place;

/* Start with zeros, and fill the two sets or else set `reads_all`. */
typedef struct {
    ss_wire_names markers; /* A span is read if it has one of these attributes. */
    ss_wire_names wanted; /* Of a span that is read, only these attributes are written. */
    _Bool reads_all;

    /* A Bloom filter of the watched spans, which are the ancestors of spans that were read, and how many of
     * its bits are set. */
    uint8_t watched[SS_WIRE_WATCHED_BYTES];
    size_t watched_count;
    /* Recent spans that were not read. A slot goes to the last span that asks for it. */
    ss_wire_place recent[SS_WIRE_RECENT_SLOTS];
} ss_wire;

/* Check the whole request, then write [[span, ...], [span, ...], the number of spans not in the first list].
 * The first list has the spans that are read. The second has the others that are watched, without their
 * attributes. A span is an array of the fields of `RawSpan` in inputs/raw.py. */
int ss_wire_scan(ss_wire *wire, const uint8_t *request, size_t size, int raw_text, ss_wire_output *out);

/* Empty the filter of watched spans, and then watch these keys. Nothing else removes a span from it. */
void ss_wire_watch_only(ss_wire *wire, const uint8_t *keys, size_t size);

/* The span's place if it is among the recent ones, and else NULL. */
const ss_wire_place *ss_wire_recall(const ss_wire *wire, const uint8_t *key);

/* Put a span among the recent ones, as a scan does. */
void ss_wire_remember(ss_wire *wire, const ss_wire_place *place);

void ss_wire_free(ss_wire_output *out);
