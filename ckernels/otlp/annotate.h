/* Adds attributes to the spans of an OTLP trace request. Keys are those of wire.h. */
#pragma once

#include "otlp/wire.h"

/* Copy a request that `ss_wire_scan` accepted, adding `attributes`: {key: {name: value}} in MessagePack.
 * A span that gets any first loses its attributes in `names`. All other bytes stay as they are. */
int ss_wire_annotate(const uint8_t *request, size_t size, const ss_wire_names *names,
                     const uint8_t *attributes, size_t attributes_size, ss_wire_output *out);
