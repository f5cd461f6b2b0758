/* Private to wire.c and annotate.c: walks protobuf fields and fills an output buffer. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "otlp/wire.h"

enum { VARINT = 0, FIXED64 = 1, BYTES = 2, GROUP_START = 3, GROUP_END = 4, FIXED32 = 5 };
enum { TRACE_ID_SIZE = 16, SPAN_ID_SIZE = 8, KEY_SIZE = TRACE_ID_SIZE + SPAN_ID_SIZE };

#define TAG(number, type) ((number) << 3 | (type))

typedef struct {
    const uint8_t *at, *end;
} slice;

typedef struct {
    uint32_t tag;
    uint64_t number; /* The value, unless the type is BYTES. */
    slice bytes;
} field;

static inline size_t length(slice s) { return (size_t)(s.end - s.at); }

static inline bool read_varint(slice *s, uint64_t *value) {
    if (s->at < s->end && *s->at < 0x80) {
        *value = *s->at++;
        return true;
    }
    *value = 0;
    for (unsigned shift = 0; shift < 70 && s->at < s->end; shift += 7) {
        const uint8_t byte = *s->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static inline bool read_fixed(slice *s, size_t size, uint64_t *value) {
    if (length(*s) < size) return false;
    *value = 0;
    for (size_t i = 0; i < size; i++) *value |= (uint64_t)s->at[i] << 8 * i;
    s->at += size;
    return true;
}

/* Take one tag and its value. The start and the end of a group count as fields without a value. */
static inline bool read_field(slice *s, field *f) {
    uint64_t tag;
    if (!read_varint(s, &tag) || tag < 8 || tag > UINT32_MAX) return false;
    *f = (field){(uint32_t)tag, 0, {s->at, s->at}};
    switch (tag & 7) {
    case BYTES:
        if (!read_varint(s, &f->number) || f->number > length(*s)) return false;
        f->bytes = (slice){s->at, s->at + f->number};
        s->at = f->bytes.end;
        return true;
    case VARINT:
        return read_varint(s, &f->number);
    case FIXED64:
        return read_fixed(s, 8, &f->number);
    case FIXED32:
        return read_fixed(s, 4, &f->number);
    default:
        return (tag & 7) == GROUP_START || (tag & 7) == GROUP_END;
    }
}

/* The next field of a checked message. OTLP has no groups, so one is passed over whole. */
static inline bool next_field(slice *s, field *f) {
    if (s->at == s->end || !read_field(s, f)) return false;
    field inner;
    for (size_t open = (f->tag & 7) == GROUP_START; open && read_field(s, &inner);) {
        open += (inner.tag & 7) == GROUP_START;
        open -= (inner.tag & 7) == GROUP_END;
    }
    return true;
}

/* The last BYTES field with this number, as that is the one that counts. Empty if there is none. */
static inline slice find(slice message, uint32_t number) {
    slice found = {message.at, message.at};
    for (field f; next_field(&message, &f);)
        if (f.tag == TAG(number, BYTES)) found = f.bytes;
    return found;
}

static inline bool make_key(slice trace_id, slice span_id, uint8_t key[KEY_SIZE]) {
    static const uint8_t zeros[TRACE_ID_SIZE];
    if (length(trace_id) != TRACE_ID_SIZE || length(span_id) != SPAN_ID_SIZE) return false;
    memcpy(key, trace_id.at, TRACE_ID_SIZE);
    memcpy(key + TRACE_ID_SIZE, span_id.at, SPAN_ID_SIZE);
    return memcmp(trace_id.at, zeros, TRACE_ID_SIZE) && memcmp(span_id.at, zeros, SPAN_ID_SIZE);
}

static inline size_t slot_of(slice name) {
    const size_t size = length(name);
    return (size * 31 + name.end[-1] * 7u + name.at[size / 2] * 131u) % SS_WIRE_NAME_SLOTS;
}

static inline bool has_name(const ss_wire_names *names, slice key) {
    const size_t size = length(key);
    if (!size) return false;
    const uint8_t *name;
    for (size_t slot = slot_of(key); (name = names->slots[slot]); slot = (slot + 1) % SS_WIRE_NAME_SLOTS)
        if (*name == size && !memcmp(name + 1, key.at, size)) return true;
    for (const uint8_t *const *prefix = names->prefixes; (name = *prefix); prefix++)
        if (*name <= size && !memcmp(name + 1, key.at, *name)) return true;
    return false;
}

/* Room for `size` more bytes, or NULL. A failure stays in `status`, so one last check is enough. */
static inline uint8_t *extend(ss_wire_output *out, size_t size) {
    if (out->status) return NULL;
    if (size >= out->capacity - out->size) {
        const size_t capacity = 2 * out->size + size + 4096;
        uint8_t *data = realloc(out->data, capacity);
        if (!data) {
            out->status = SS_WIRE_NO_MEMORY;
            return NULL;
        }
        out->data = data;
        out->capacity = capacity;
    }
    out->size += size;
    return out->data + out->size - size;
}

static inline void put(ss_wire_output *out, slice bytes) {
    uint8_t *to = extend(out, length(bytes));
    if (to) memcpy(to, bytes.at, length(bytes));
}

static inline void put_byte(ss_wire_output *out, uint8_t byte) {
    uint8_t *to = extend(out, 1);
    if (to) *to = byte;
}

static inline uint64_t big_endian(const uint8_t *bytes, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value = value << 8 | bytes[i];
    return value;
}

static inline uint64_t hash(const uint8_t trace_id[TRACE_ID_SIZE], uint64_t span_id) {
    uint64_t words[2];
    memcpy(words, trace_id, sizeof words);
    uint64_t mixed = span_id;
    for (size_t i = 0; i < 2; i++) mixed = (mixed ^ mixed >> 32 ^ words[i]) * 0x9e3779b97f4a7c15u;
    return ((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15u) >> 32;
}

static inline uint64_t hash_of(const uint8_t *key) {
    return hash(key, big_endian(key + TRACE_ID_SIZE, SPAN_ID_SIZE));
}
