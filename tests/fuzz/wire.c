/* The first byte says where the attributes end and the request begins. */
#include <stdlib.h>
#include <string.h>

#include "otlp/annotate.h"

static ss_wire wire;

static int scan(const uint8_t *request, size_t size, int raw_text, ss_wire_output *out) {
    if (!wire.markers.count) { /* Short names, which the fuzzer soon finds. */
        ss_wire_add_name(&wire.markers, (const uint8_t *)"\1a", 0);
        ss_wire_add_name(&wire.wanted, (const uint8_t *)"\1a", 0);
        ss_wire_add_name(&wire.wanted, (const uint8_t *)"\1b", 1);
    }
    return ss_wire_scan(&wire, request, size, raw_text, out);
}

/* What was readable stays readable with attributes on it. */
static void annotate(const uint8_t *request, size_t size, const uint8_t *attributes, size_t attributes_size) {
    ss_wire_output annotated = {0}, again = {0};
    if (!ss_wire_annotate(request, size, &wire.wanted, attributes, attributes_size, &annotated) &&
        scan(annotated.data, annotated.size, 0, &again))
        abort();
    ss_wire_free(&annotated);
    ss_wire_free(&again);
}

static void try_request(const uint8_t *request, size_t size, const uint8_t *attributes,
                        size_t attributes_size) {
    ss_wire_output spans = {0};
    if (!scan(request, size, size & 1, &spans)) {
        annotate(request, size, attributes, attributes_size);
        /* The first span that was read begins at byte 7 with its key: annotate it with {"a": [-1, "x"]}. */
        uint8_t own[] = {0x81, 0xc4, 24, [27] = 0x81, 0xa1, 'a', 0x92, 0xff, 0xa1, 'x'};
        if (spans.size > 36) memcpy(own + 3, spans.data + 12, 24);
        annotate(request, size, own, sizeof own);
    }
    ss_wire_free(&spans);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size || data[0] >= size) return 0;
    const uint8_t *attributes = data + 1, *rest = attributes + data[0];
    const size_t rest_size = size - 1 - data[0];
    if (rest_size >= 24) ss_wire_recall(&wire, rest);
    if (data[0] == 255) ss_wire_watch_only(&wire, rest, rest_size);
    try_request(rest, rest_size, attributes, data[0]);

    /* The same bytes as the last fields of a span with valid ids, to reach the inner code at once. */
    enum { IDS = 28, HEAD = 9 + IDS };
    if (rest_size > 16000) return 0;
    uint8_t *request = malloc(HEAD + rest_size);
    for (size_t level = 0; level < 3; level++) {
        const size_t inside = 3 * (2 - level) + IDS + rest_size;
        const uint8_t head[] = {level ? 0x12 : 0x0a, (uint8_t)(inside | 0x80), (uint8_t)(inside >> 7)};
        memcpy(request + 3 * level, head, sizeof head);
    }
    memcpy(request + 9, "\x0a\x10tttttttttttttttt\x12\x08ssssssss", IDS);
    memcpy(request + HEAD, rest, rest_size);
    try_request(request, HEAD + rest_size, attributes, data[0]);
    free(request);
    return 0;
}
