/* Splits the input into steps for one agent. A text is digested, or used unchanged as a stored digest. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "agent/calls.h"
#include "dispatch.h"
#include "agent/storage.h"
#include "agent/turns.h"
#include "words.h"

typedef struct {
    char *bytes; /* A block of its own, so that reading past it is caught. */
    size_t length;
} Text;

static const uint8_t *next, *end;

static uint8_t take(void) { return next < end ? *next++ : 0; }

static Text copy(const void *bytes, size_t length) {
    return (Text){memcpy(malloc(length + !length), bytes, length), length};
}

static Text take_text(void) {
    const uint8_t size = take();
    const size_t wanted = size < 200 ? size : 16u * size, left = (size_t)(end - next);
    const Text raw = copy(next, wanted < left ? wanted : left);
    next += raw.length;
    if (size % 4 == 0) return raw;
    ss_digest digest, twin;
    ss_choose_path(SS_PORTABLE);
    const size_t length = ss_make_digest(raw.bytes, raw.length, &twin);
    ss_choose_path(SS_AVX2);
    if (ss_make_digest(raw.bytes, raw.length, &digest) != length || memcmp(&digest, &twin, length)) abort();
    ss_choose_path(size % 2);
    if (!ss_load_digest((const char *)&twin, length, &digest)) abort();
    if (ss_drift(raw.bytes, raw.length, raw.bytes, raw.length) != 0) abort();
    free(raw.bytes);
    return copy(&digest, length);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    add_words();
    ss_seed_vectors();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    next = data, end = data + size;
    const uint8_t options = take();
    ss_vector policy;
    ss_encode((const uint32_t[]){options}, 1, &policy);
    ss_bind(&policy, &policy, &policy);
    ss_rules rules = {.token_budget = 1 << 28,
                      .turn_budget = 1 << 10,
                      .policies = &policy,
                      .policy_count = options & 1,
                      .use_decimation = options & 2,
                      .use_drift = options & 4};
    ss_meter meter = {0};
    ss_team team = {.token_budget = INT64_MAX, .turn_budget = INT64_MAX};
    ss_agent agent = {.rules = &rules, .team = &team, .meter = &meter}, copy;

    for (double seconds = 0; next < end; seconds += take()) {
        const uint8_t kind = take();
        const unsigned flags = take() | (unsigned)take() << 16 | (unsigned)take() << 24;
        const int64_t tokens = (int64_t)take() << kind % 19;
        const Text a = take_text(), b = take_text();
        if (kind == 255) {
            if (!ss_copy_agent(&copy, &agent)) abort();
            ss_release(&meter, &agent);
            agent = copy;
        } else if (kind & 64)
            ss_turn(&agent, kind, tokens, kind, flags, a.bytes, a.length, b.bytes, b.length);
        else
            ss_call(&agent, kind, 1u + kind % 3, flags, seconds, seconds + 1, a.bytes, a.length, b.bytes,
                    b.length);
        free(a.bytes), free(b.bytes);
        if (!isfinite(agent.growth_ratio) || !isfinite(agent.yield_now) || agent.redundancy > 1) abort();
    }
    ss_release(&meter, &agent);
    if (meter.bytes) abort();
    return 0;
}
