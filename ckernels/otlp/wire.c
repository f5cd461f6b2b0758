#include "otlp/wire.h"

#include "otlp/wire_fields.h"

/* The messages of opentelemetry-proto, and for each the fields that hold other messages. */
enum {
    LEAF,
    REQUEST,
    RESOURCE_SPANS,
    RESOURCE,
    SCOPE_SPANS,
    SCOPE,
    SPAN,
    EVENT,
    LINK,
    PAIR,
    VALUE,
    ARRAY,
    MAP,
    FLAT /* Any message that holds no others. */
};
static const uint8_t SCHEMA[FLAT + 1][16] = {
    [REQUEST] = {[1] = RESOURCE_SPANS},
    [RESOURCE_SPANS] = {[1] = RESOURCE, [2] = SCOPE_SPANS},
    [RESOURCE] = {[1] = PAIR, [3] = FLAT},
    [SCOPE_SPANS] = {[1] = SCOPE, [2] = SPAN},
    [SCOPE] = {[3] = PAIR},
    [SPAN] = {[9] = PAIR, [11] = EVENT, [13] = LINK, [15] = FLAT},
    [EVENT] = {[3] = PAIR},
    [LINK] = {[4] = PAIR},
    [PAIR] = {[2] = VALUE},
    [VALUE] = {[5] = ARRAY, [6] = MAP},
    [ARRAY] = {[1] = VALUE},
    [MAP] = {[1] = PAIR},
};

enum {
    STATUS_ERROR = 2,
    KIND_SERVER = 2,
    KIND_CONSUMER = 5,
    KNOWS_IF_REMOTE = 0x100,
    PARENT_IS_REMOTE = 0x200
};
enum { MAX_RECALLED = 64 }; /* The most ancestors from earlier requests that one span can have watched. */
/* Scope and service names are written with every span, so a longer one counts as absent. */
enum { MAX_SHARED_NAME = 256 };

/* Check fields up to the end of `s` or, inside a group, up to the tag that closes it. */
static int check(slice *s, uint8_t message, int depth, uint32_t closing) {
    if (depth > SS_WIRE_MAX_DEPTH) return SS_WIRE_TOO_DEEP;
    while (s->at < s->end) {
        field f;
        if (!read_field(s, &f)) return SS_WIRE_MALFORMED;
        const uint32_t number = f.tag >> 3, type = f.tag & 7;
        int status = SS_WIRE_OK;
        if (type == BYTES && number < 16 && SCHEMA[message][number])
            status = check(&f.bytes, SCHEMA[message][number], depth + 1, 0);
        else if (type == GROUP_START) status = check(s, FLAT, depth + 1, TAG(number, GROUP_END));
        else if (type == GROUP_END) return f.tag == closing ? SS_WIRE_OK : SS_WIRE_MALFORMED;
        if (status) return status;
    }
    return closing ? SS_WIRE_MALFORMED : SS_WIRE_OK;
}

/* MessagePack's first bytes. */
enum {
    FIXARRAY = 0x90,
    FIXSTR = 0xa0,
    NIL = 0xc0,
    FALSE = 0xc2,
    TRUE = 0xc3,
    BIN32 = 0xc6,
    EXT32 = 0xc9,
    FLOAT64 = 0xcb,
    UINT64 = 0xcf,
    INT64 = 0xd3,
    STR32 = 0xdb,
    ARRAY32 = 0xdd,
    MAP32 = 0xdf
};

typedef struct {
    ss_wire_output *out;
    bool raw_text;
    size_t containers;
} packer;

static void store(uint8_t *to, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++) to[i] = (uint8_t)(value >> 8 * (size - 1 - i));
}

static inline void pack_number(packer *p, uint8_t type, uint64_t value, size_t size) {
    uint8_t *to = extend(p->out, 1 + size);
    if (!to) return;
    *to = type;
    store(to + 1, value, size);
}

/* Open something whose count or size `close_counted` fills in later. */
static size_t open_counted(packer *p, uint8_t type) {
    pack_number(p, type, 0, 4);
    return p->out->size;
}

static void close_counted(packer *p, size_t opened, size_t count) {
    if (!p->out->status) store(p->out->data + opened - 4, count, 4);
}

static void count_container(packer *p) {
    if (++p->containers > SS_WIRE_MAX_CONTAINERS) p->out->status = SS_WIRE_TOO_MANY;
}

static void pack_bytes(packer *p, slice bytes) {
    pack_number(p, BIN32, length(bytes), 4);
    put(p->out, bytes);
}

static bool is_ascii(slice text) {
    uint8_t all = 0;
    for (; text.at < text.end; text.at++) all |= *text.at;
    return all < 0x80;
}

static void pack_text(packer *p, slice text) {
    if (p->raw_text && !is_ascii(text)) pack_number(p, EXT32, length(text) << 8 | SS_WIRE_RAW_TEXT, 5);
    else if (length(text) < 32) put_byte(p->out, (uint8_t)(FIXSTR | length(text)));
    else pack_number(p, STR32, length(text), 4);
    put(p->out, text);
}

static void pack_pairs(packer *p, slice message, uint32_t number, const ss_wire_names *only);

static void pack_value(packer *p, slice value) {
    field last = {0};
    for (field f; next_field(&value, &f);) {
        static const uint8_t TYPES[] = {0, BYTES, VARINT, VARINT, FIXED64, BYTES, BYTES, BYTES, VARINT};
        if (f.tag >> 3 < sizeof TYPES && TYPES[f.tag >> 3] == (f.tag & 7)) last = f;
    }
    switch (last.tag >> 3) {
    case 1:
        pack_text(p, last.bytes);
        break;
    case 2:
        put_byte(p->out, last.number ? TRUE : FALSE);
        break;
    case 3:
        pack_number(p, INT64, last.number, 8);
        break;
    case 4:
        pack_number(p, FLOAT64, last.number, 8);
        break;
    case 5: {
        count_container(p);
        size_t count = 0;
        const size_t opened = open_counted(p, ARRAY32);
        for (field f; next_field(&last.bytes, &f);)
            if (f.tag == TAG(1, BYTES)) pack_value(p, f.bytes), count++;
        close_counted(p, opened, count);
        break;
    }
    case 6:
        count_container(p), pack_pairs(p, last.bytes, 1, NULL);
        break;
    case 7:
        pack_bytes(p, last.bytes);
        break;
    default:
        put_byte(p->out, NIL);
    }
}

/* The KeyValue fields with this number, as a map. */
static void pack_pairs(packer *p, slice message, uint32_t number, const ss_wire_names *only) {
    size_t count = 0;
    const size_t opened = open_counted(p, MAP32);
    for (field f; next_field(&message, &f);) {
        if (f.tag != TAG(number, BYTES)) continue;
        const slice key = find(f.bytes, 1);
        if (only && !has_name(only, key)) continue;
        pack_text(p, key);
        pack_value(p, find(f.bytes, 2));
        count++;
    }
    close_counted(p, opened, count);
}

static void pack_events(packer *p, slice span) {
    size_t count = 0;
    const size_t opened = open_counted(p, ARRAY32);
    for (field f; next_field(&span, &f);) {
        if (f.tag != TAG(11, BYTES)) continue;
        count_container(p);
        put_byte(p->out, FIXARRAY | 2);
        pack_text(p, find(f.bytes, 2));
        pack_pairs(p, f.bytes, 3, NULL);
        count++;
    }
    close_counted(p, opened, count);
}

typedef struct {
    ss_wire_place place;
    uint64_t hashed, dropped_attributes, process;
    slice name, message, scope, service, resource;
    bool failed, is_read, has_events, is_packed, has_bad_parent;
} summary;

/* Fill in all but the scope and the service. False if the span has no valid ids. */
static bool summarise(slice span, const ss_wire_names *markers, summary *s) {
    const slice none = {span.at, span.at};
    slice trace_id = none, span_id = none, parent_id = none;
    uint64_t flags = 0, kind = 0;
    s->name = s->message = none;
    for (field f; next_field(&span, &f);) {
        switch (f.tag) {
        case TAG(1, BYTES):
            trace_id = f.bytes;
            break;
        case TAG(2, BYTES):
            span_id = f.bytes;
            break;
        case TAG(4, BYTES):
            parent_id = f.bytes;
            break;
        case TAG(5, BYTES):
            s->name = f.bytes;
            break;
        case TAG(6, VARINT):
            kind = f.number;
            break;
        case TAG(7, FIXED64):
            s->place.start_ns = f.number;
            break;
        case TAG(8, FIXED64):
            s->place.end_ns = f.number;
            break;
        case TAG(9, BYTES):
            s->is_read = s->is_read || has_name(markers, find(f.bytes, 1));
            break;
        case TAG(10, VARINT):
            s->dropped_attributes = (uint32_t)f.number;
            break;
        case TAG(11, BYTES):
            s->has_events = true;
            break;
        case TAG(16, FIXED32):
            flags = f.number;
            break;
        case TAG(15, BYTES):
            for (field status; next_field(&f.bytes, &status);) {
                if (status.tag == TAG(2, BYTES)) s->message = status.bytes;
                if (status.tag == TAG(3, VARINT)) s->failed = (uint32_t)status.number == STATUS_ERROR;
            }
        }
    }
    s->place.parent_id = length(parent_id) == SPAN_ID_SIZE ? big_endian(parent_id.at, SPAN_ID_SIZE) : 0;
    s->has_bad_parent = length(parent_id) && length(parent_id) != SPAN_ID_SIZE;
    const bool may_be_remote = !(flags & KNOWS_IF_REMOTE) && (kind == KIND_SERVER || kind == KIND_CONSUMER);
    s->place.remote = s->place.parent_id && (flags & PARENT_IS_REMOTE || may_be_remote);
    return make_key(trace_id, span_id, s->place.key);
}

static void pack_span(packer *p, const summary *s, slice span, const ss_wire_names *wanted) {
    const uint8_t *key = s->place.key;
    put_byte(p->out, FIXARRAY | 15);
    pack_text(p, s->name);
    pack_text(p, s->scope);
    pack_pairs(p, span, 9, wanted);
    pack_events(p, s->has_events ? span : (slice){span.at, span.at});
    s->failed ? pack_text(p, s->message) : put_byte(p->out, NIL);
    pack_number(p, UINT64, s->dropped_attributes, 8);
    pack_bytes(p, (slice){key, key + TRACE_ID_SIZE});
    pack_number(p, UINT64, big_endian(key + TRACE_ID_SIZE, SPAN_ID_SIZE), 8);
    pack_number(p, UINT64, s->place.parent_id, 8);
    put_byte(p->out, s->place.remote ? TRUE : FALSE);
    pack_number(p, UINT64, s->place.start_ns, 8);
    pack_number(p, UINT64, s->place.end_ns, 8);
    length(s->service) ? pack_text(p, s->service) : put_byte(p->out, NIL);
    s->resource.at ? pack_pairs(p, s->resource, 1, NULL) : put_byte(p->out, NIL);
    pack_number(p, UINT64, s->process, 8);
}

static slice if_short(slice name) {
    return length(name) > MAX_SHARED_NAME ? (slice){name.at, name.at} : name;
}

/* The AnyValue of a resource's attribute. Empty if it has none. */
static slice resource_value(slice resource, const char *name) {
    slice value = {resource.at, resource.at};
    for (field f; next_field(&resource, &f);) {
        if (f.tag != TAG(1, BYTES)) continue;
        const slice key = find(f.bytes, 1);
        if (length(key) == strlen(name) && !memcmp(key.at, name, length(key))) value = find(f.bytes, 2);
    }
    return value;
}

static slice service_of(slice resource) {
    return if_short(find(resource_value(resource, "service.name"), 1));
}

static uint64_t process_of(slice resource) {
    slice value = resource_value(resource, "process.pid");
    field f;
    return next_field(&value, &f) && f.tag == TAG(3, VARINT) ? f.number : 0;
}

static bool is_watched(const ss_wire *wire, uint64_t hashed) {
    return wire->watched[hashed / 8 % SS_WIRE_WATCHED_BYTES] >> hashed % 8 & 1;
}

static void watch(ss_wire *wire, uint64_t hashed) {
    wire->watched_count += !is_watched(wire, hashed);
    wire->watched[hashed / 8 % SS_WIRE_WATCHED_BYTES] |= (uint8_t)(1 << hashed % 8);
}

/* Watch a span's parent. If the parent came in an earlier request, watch its parent too, and so on. */
static void watch_above(ss_wire *wire, const ss_wire_place *place) {
    for (int depth = 0; depth < MAX_RECALLED && place->parent_id; depth++) {
        const uint64_t hashed = hash(place->key, place->parent_id);
        watch(wire, hashed);
        const ss_wire_place *parent = wire->recent + hashed % SS_WIRE_RECENT_SLOTS;
        if (memcmp(parent->key, place->key, TRACE_ID_SIZE) ||
            big_endian(parent->key + TRACE_ID_SIZE, SPAN_ID_SIZE) != place->parent_id)
            return;
        place = parent;
    }
}

typedef struct {
    ss_wire *wire;
    packer packer;
    size_t read_count;
    uint64_t process;
    slice resource; /* With `reads_all`, it is written once, with its first span. */
    ss_wire_output others; /* An array of summaries. */
} scanner;

static void scan_scope(scanner *scan, slice spans, slice service) {
    const slice scope = if_short(find(find(spans, 1), 1));
    for (field f; next_field(&spans, &f);) {
        summary s = {.scope = scope, .service = service, .is_read = scan->wire->reads_all};
        if (f.tag != TAG(2, BYTES)) continue;
        if (!summarise(f.bytes, &scan->wire->markers, &s) || (scan->wire->reads_all && s.has_bad_parent)) {
            if (scan->wire->reads_all) scan->packer.out->status = SS_WIRE_BAD_IDS;
        } else if (s.is_read) {
            s.process = scan->process;
            s.resource = scan->resource, scan->resource = (slice){0};
            pack_span(&scan->packer, &s, f.bytes, scan->wire->reads_all ? NULL : &scan->wire->wanted);
            watch_above(scan->wire, &s.place);
            scan->read_count++;
        } else {
            s.hashed = hash_of(s.place.key);
            __builtin_prefetch(&scan->wire->watched[s.hashed / 8 % SS_WIRE_WATCHED_BYTES]);
            __builtin_prefetch(&scan->wire->recent[s.hashed % SS_WIRE_RECENT_SLOTS], 1);
            put(&scan->others, (slice){(const uint8_t *)&s, (const uint8_t *)(&s + 1)});
        }
    }
}

/* Write the watched spans. Writing one makes its parent watched, so this takes several passes, forwards
   and backwards in turn, as parents may come first or last. The last allowed pass writes every span. */
static void pack_watched(scanner *scan, summary *others, size_t count) {
    enum { PASSES = 8 };
    size_t packed = 0, before = SIZE_MAX;
    const size_t list = open_counted(&scan->packer, ARRAY32);
    for (int pass = 1; pass <= PASSES && packed != before; pass++) {
        before = packed;
        for (size_t i = 0; i < count; i++) {
            summary *s = others + (pass % 2 ? i : count - 1 - i);
            if (s->is_packed || (pass < PASSES && !is_watched(scan->wire, s->hashed))) continue;
            s->is_packed = true;
            pack_span(&scan->packer, s, (slice){s->place.key, s->place.key}, NULL);
            watch_above(scan->wire, &s->place);
            packed++;
        }
    }
    close_counted(&scan->packer, list, packed);
}

int ss_wire_scan(ss_wire *wire, const uint8_t *request, size_t size, int raw_text, ss_wire_output *out) {
    slice whole = {request, request + size}, checked = whole;
    const int status = size > INT32_MAX ? SS_WIRE_TOO_MANY : check(&checked, REQUEST, 0, 0);
    if (status) return status;

    scanner scan = {.wire = wire, .packer = {out, raw_text, 0}};
    put_byte(out, FIXARRAY | 3);
    const size_t list = open_counted(&scan.packer, ARRAY32);
    for (field resource; next_field(&whole, &resource);) {
        if (resource.tag != TAG(1, BYTES)) continue;
        const slice service = service_of(find(resource.bytes, 1));
        scan.process = process_of(find(resource.bytes, 1));
        if (wire->reads_all) scan.resource = find(resource.bytes, 1);
        for (field scope; next_field(&resource.bytes, &scope);)
            if (scope.tag == TAG(2, BYTES)) scan_scope(&scan, scope.bytes, service);
    }
    close_counted(&scan.packer, list, scan.read_count);

    summary *others = (summary *)scan.others.data;
    const size_t count = scan.others.size / sizeof(summary);
    pack_watched(&scan, others, count);
    pack_number(&scan.packer, UINT64, count, 8);
    for (size_t i = 0; i < count; i++) ss_wire_remember(wire, &others[i].place);
    if (scan.others.status) out->status = scan.others.status;
    ss_wire_free(&scan.others);
    return out->status;
}

void ss_wire_watch_only(ss_wire *wire, const uint8_t *keys, size_t size) {
    memset(wire->watched, 0, sizeof wire->watched);
    for (size_t at = 0; at + KEY_SIZE <= size; at += KEY_SIZE) watch(wire, hash_of(keys + at));
    wire->watched_count = 0;
}

const ss_wire_place *ss_wire_recall(const ss_wire *wire, const uint8_t *key) {
    const ss_wire_place *place = wire->recent + hash_of(key) % SS_WIRE_RECENT_SLOTS;
    return memcmp(place->key, key, KEY_SIZE) ? NULL : place;
}

void ss_wire_remember(ss_wire *wire, const ss_wire_place *place) {
    wire->recent[hash_of(place->key) % SS_WIRE_RECENT_SLOTS] = *place;
}

int ss_wire_add_name(ss_wire_names *names, const uint8_t *name, int is_prefix) {
    if (!*name) return 1;
    if (is_prefix ? names->prefix_count + 1 >= SS_WIRE_PREFIXES : names->count + 1 >= SS_WIRE_NAME_SLOTS)
        return 0;
    if (is_prefix) {
        names->prefixes[names->prefix_count++] = name;
        return 1;
    }
    size_t slot = slot_of((slice){name + 1, name + 1 + *name});
    while (names->slots[slot]) slot = (slot + 1) % SS_WIRE_NAME_SLOTS;
    names->slots[slot] = name;
    names->count++;
    return 1;
}

void ss_wire_free(ss_wire_output *out) {
    free(out->data);
    *out = (ss_wire_output){0};
}
