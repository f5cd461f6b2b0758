#include "otlp/annotate.h"

#include "otlp/wire_fields.h"

/* One span's new attributes, already encoded as protobuf fields. */
typedef struct {
    uint8_t key[KEY_SIZE];
    size_t from, to;
} annotation;

typedef struct {
    const ss_wire_names *names;
    annotation *annotations;
    size_t count;
    ss_wire_output encoded, *out;
} annotator;

static size_t store_varint(uint8_t *to, uint64_t value) {
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) to[size++] = (uint8_t)(value | 0x80);
    to[size++] = (uint8_t)value;
    return size;
}

static void put_varint(ss_wire_output *out, uint64_t value) {
    uint8_t bytes[10];
    put(out, (slice){bytes, bytes + store_varint(bytes, value)});
}

/* Start a BYTES field. Its length is guessed, and `close_field` moves the body if the guess was wrong. */
typedef struct {
    size_t length_at, body_at;
} opened;

static inline opened open_field(ss_wire_output *out, uint8_t number, size_t guess) {
    put_byte(out, (uint8_t)TAG(number, BYTES));
    const size_t length_at = out->size;
    guess < 0x80 ? put_byte(out, 0) : put_varint(out, guess);
    return (opened){length_at, out->size};
}

static inline void close_field(ss_wire_output *out, opened f) {
    uint8_t bytes[10];
    const size_t body = out->size - f.body_at, width = store_varint(bytes, body);
    if (f.length_at + width != f.body_at && extend(out, width)) {
        memmove(out->data + f.length_at + width, out->data + f.body_at, body);
        out->size = f.length_at + width + body;
    }
    if (out->status) return;
    for (size_t i = 0; i < width; i++) out->data[f.length_at + i] = bytes[i];
}

static void put_text(ss_wire_output *out, uint8_t number, slice text) {
    const opened f = open_field(out, number, length(text));
    put(out, text);
    close_field(out, f);
}

/* One MessagePack item. Arrays and maps give their count, and their members follow. */
typedef struct {
    enum { INVALID, BOOLEAN, INTEGER, DOUBLE, TEXT, BINARY, LIST, DICT } type;
    uint64_t number;
    slice bytes;
} item;

static item read_item(slice *s) {
    item it = {INVALID, 0, *s};
    if (s->at == s->end) return it;
    const uint8_t first = *s->at++;
    size_t width = 0;
    if (first < 0x80 || first >= 0xe0) it.type = INTEGER, it.number = (uint64_t)(int8_t)first;
    else if (first < 0x90) it.type = DICT, it.number = first & 15;
    else if (first < 0xa0) it.type = LIST, it.number = first & 15;
    else if (first < 0xc0) it.type = TEXT, it.number = first & 31;
    else if (first == 0xc2 || first == 0xc3) it.type = BOOLEAN, it.number = first & 1;
    else if (first == 0xc4) it.type = BINARY, width = 1;
    else if (first == 0xcb) it.type = DOUBLE, width = 8;
    else if (first >= 0xcc && first <= 0xd3) it.type = INTEGER, width = 1u << (first & 3);
    else if (first >= 0xd9 && first <= 0xdb) it.type = TEXT, width = 1u << (first - 0xd9);
    else if (first >= 0xdc) it.type = first < 0xde ? LIST : DICT, width = 2u << (first & 1);
    if (length(*s) < width) return (item){INVALID, 0, *s};
    if (width) it.number = big_endian(s->at, width);
    if (first >= 0xd0 && first <= 0xd2 && *s->at >= 0x80) it.number |= UINT64_MAX << 8 * width;
    s->at += width;
    if (it.type >= TEXT && it.number > length(*s)) return (item){INVALID, 0, *s};
    if (it.type == TEXT || it.type == BINARY) {
        it.bytes = (slice){s->at, s->at + it.number};
        s->at = it.bytes.end;
    }
    return it;
}

/* Write the next item as an AnyValue in field `number`. A list holds only scalars. */
static void put_value(ss_wire_output *out, uint8_t number, slice *attributes, bool may_be_list) {
    const item it = read_item(attributes);
    const opened value = open_field(out, number, 0);
    if (it.type == TEXT) {
        put_text(out, 1, it.bytes);
    } else if (it.type == BOOLEAN || it.type == INTEGER) {
        put_byte(out, it.type == BOOLEAN ? TAG(2, VARINT) : TAG(3, VARINT));
        put_varint(out, it.number);
    } else if (it.type == DOUBLE) {
        uint8_t bytes[9] = {TAG(4, FIXED64)};
        for (size_t i = 0; i < 8; i++) bytes[1 + i] = (uint8_t)(it.number >> 8 * i);
        put(out, (slice){bytes, bytes + sizeof bytes});
    } else if (it.type == LIST && may_be_list) {
        const opened array = open_field(out, 5, 0);
        for (uint64_t i = 0; i < it.number && !out->status; i++) put_value(out, 1, attributes, false);
        close_field(out, array);
    } else {
        out->status = SS_WIRE_MALFORMED;
    }
    close_field(out, value);
}

static int by_key(const void *a, const void *b) { return memcmp(a, b, KEY_SIZE); }

static int encode_attributes(annotator *a, slice attributes) {
    ss_wire_output *out = &a->encoded;
    const item spans = read_item(&attributes);
    if (spans.type != DICT) return SS_WIRE_MALFORMED;
    a->count = spans.number;
    a->annotations = calloc(a->count + 1, sizeof(annotation));
    if (!a->annotations || !extend(out, 0)) return SS_WIRE_NO_MEMORY;
    for (annotation *added = a->annotations; added < a->annotations + a->count && !out->status; added++) {
        const item key = read_item(&attributes), pairs = read_item(&attributes);
        if (key.type != BINARY || key.number != KEY_SIZE || pairs.type != DICT) return SS_WIRE_MALFORMED;
        memcpy(added->key, key.bytes.at, KEY_SIZE);
        added->from = out->size;
        for (uint64_t i = 0; i < pairs.number && !out->status; i++) {
            const item name = read_item(&attributes);
            if (name.type != TEXT) return SS_WIRE_MALFORMED;
            const opened pair = open_field(out, 9, 0);
            put_text(out, 1, name.bytes);
            put_value(out, 2, &attributes, true);
            close_field(out, pair);
        }
        added->to = out->size;
    }
    qsort(a->annotations, a->count, sizeof(annotation), by_key);
    return out->status;
}

static const annotation *annotation_of(const annotator *a, slice span) {
    slice trace_id = {span.at, span.at}, span_id = trace_id;
    for (field f; next_field(&span, &f);) {
        if (f.tag == TAG(1, BYTES)) trace_id = f.bytes;
        if (f.tag == TAG(2, BYTES)) span_id = f.bytes;
    }
    uint8_t key[KEY_SIZE];
    return make_key(trace_id, span_id, key)
               ? bsearch(key, a->annotations, a->count, sizeof(annotation), by_key)
               : NULL;
}

/* A repeated field may come in several parts, so ours simply follow the span's last field. */
static void put_span(annotator *a, slice span, const annotation *added) {
    const opened copy = open_field(a->out, 2, length(span) + added->to - added->from);
    const uint8_t *kept = span.at, *before = span.at;
    for (field f; next_field(&span, &f); before = span.at) {
        if (f.tag != TAG(9, BYTES) || !has_name(a->names, find(f.bytes, 1))) continue;
        put(a->out, (slice){kept, before});
        kept = span.at;
    }
    put(a->out, (slice){kept, span.end});
    put(a->out, (slice){a->encoded.data + added->from, a->encoded.data + added->to});
    close_field(a->out, copy);
}

/* Copy the request (level 0), a ResourceSpans (1) or a ScopeSpans (2). */
static void put_level(annotator *a, slice message, int level) {
    const uint8_t number = level ? 2 : 1;
    const uint8_t *kept = message.at, *before = message.at;
    for (field f; next_field(&message, &f); before = message.at) {
        const annotation *added = NULL;
        if (f.tag != TAG((uint32_t)number, BYTES) || (level == 2 && !(added = annotation_of(a, f.bytes))))
            continue;
        put(a->out, (slice){kept, before});
        kept = message.at;
        if (added) {
            put_span(a, f.bytes, added);
        } else {
            const opened copy = open_field(a->out, number, length(f.bytes));
            put_level(a, f.bytes, level + 1);
            close_field(a->out, copy);
        }
    }
    put(a->out, (slice){kept, message.end});
}

int ss_wire_annotate(const uint8_t *request, size_t size, const ss_wire_names *names,
                     const uint8_t *attributes, size_t attributes_size, ss_wire_output *out) {
    annotator a = {.names = names, .out = out};
    out->status = encode_attributes(&a, (slice){attributes, attributes + attributes_size});
    if (extend(out, size + a.encoded.size)) {
        out->size = 0; /* The memory stays allocated, so that the copy seldom has to grow. */
        put_level(&a, (slice){request, request + size}, 0);
    }
    free(a.annotations);
    ss_wire_free(&a.encoded);
    return out->status;
}
