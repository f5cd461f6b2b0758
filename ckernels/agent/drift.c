#include "agent/drift.h"

#include <math.h>
#include <stdbool.h>

#include "dispatch_inline.h"
#include "hash_inline.h"

/* 256 dimensions. With more, the planes of a count no longer fit AVX2's registers, which is far slower. */
typedef uint64_t Lane __attribute__((vector_size(32), aligned(8), may_alias));

enum {
    LANES = SS_DIMENSIONS / 256,
    ROTATIONS = 128,
    STRIDE = 2, /* Lanes from one rotation to the next, which is a cache line. */
    PLANES = 8,
    MAX_BUNDLE = 255,
    PARTS = 2 * SS_TOPIC_TURNS
};
enum { ANCHOR_PLANES = 5, REQUEST = ANCHOR_PLANES };
enum { TASK_WEIGHT = 3, PART_TERMS = 63, REPLY_TERMS = 3, ENOUGH_TERMS = 16 };
_Static_assert(sizeof(ss_vector) == LANES * sizeof(Lane), "a whole number of lanes");

/* Similarities. That of unrelated vectors has a standard deviation of 0.01. */
static const double UNRELATED = 0.025, FAR_FROM_TOPIC = 0.045, LEFT_TOPIC = 0.073, ON_TOPIC = 0.14,
                    CLOSE = 0.5;
static const double DROP = 0.41; /* Of the similarity that an agent has led one to expect. */

/* A term's vector is the binding of three windows into this noise, which stays in the first cache. */
static _Alignas(64) uint64_t noise[3][(ROTATIONS * STRIDE + LANES) * 4];

void ss_seed_vectors(void) {
    for (uint64_t row = 0; row < 3; row++)
        for (uint64_t i = 0; i < sizeof *noise / sizeof **noise; i++) noise[row][i] = mix(mix(i, row), 7);
}

/* A vector, given as the binding of three. */
typedef struct {
    const Lane *a, *b, *c;
} Factors;

static Factors factors_of(uint64_t term) {
    const uint64_t hash = mix(term, 8);
    return (Factors){(const Lane *)noise[0] + hash % ROTATIONS * STRIDE,
                     (const Lane *)noise[1] + (hash >> 16) % ROTATIONS * STRIDE,
                     (const Lane *)noise[2] + (hash >> 32) % ROTATIONS * STRIDE};
}

/* A cache line of a vector. Its lanes share the cost of finding each input. */
typedef struct {
    Lane lanes[STRIDE];
} Line;
#define EACH_LANE _Pragma("GCC unroll 2") for (unsigned lane = 0; lane < STRIDE; lane++)

SS_INLINE Line line_of(const Factors *input, size_t at) {
    Line line;
    EACH_LANE line.lanes[lane] = input->a[at + lane] ^ input->b[at + lane] ^ input->c[at + lane];
    return line;
}

/* Add two bits to `sum` in each dimension, and return the carry. */
SS_INLINE Line full_add(Line *sum, Line x, Line y) {
    EACH_LANE {
        const Lane half = sum->lanes[lane] ^ x.lanes[lane];
        x.lanes[lane] = (sum->lanes[lane] & x.lanes[lane]) | (half & y.lanes[lane]);
        sum->lanes[lane] = half ^ y.lanes[lane];
    }
    return x;
}

SS_INLINE Line add_two(Line *planes, const Factors *inputs, size_t at) {
    return full_add(planes, line_of(inputs, at), line_of(inputs + 1, at));
}

SS_INLINE Line add_four(Line *planes, const Factors *inputs, size_t at) {
    const Line first = add_two(planes, inputs, at);
    return full_add(planes + 1, first, add_two(planes, inputs + 2, at));
}

SS_INLINE Line add_eight(Line *planes, const Factors *inputs, size_t at) {
    const Line first = add_four(planes, inputs, at);
    return full_add(planes + 2, first, add_four(planes, inputs + 4, at));
}

SS_INLINE void carry_on(Line *planes, unsigned plane, unsigned top, Line carry) {
#pragma GCC unroll 8
    for (; plane <= top; plane++) carry = full_add(planes + plane, carry, (Line){0});
}

/* Count the set bits of each dimension, in bit planes.
   The count starts at a value from which a majority carries into the top plane. */
SS_INLINE void count_votes(const Factors *inputs, size_t odd_count, unsigned top, ss_vector *result) {
    const uint64_t start = (1u << top) - (odd_count + 1) / 2;
    for (size_t at = 0; at < LANES; at += STRIDE) {
        Line planes[PLANES];
#pragma GCC unroll 8
        for (unsigned plane = 0; plane <= top; plane++)
            EACH_LANE planes[plane].lanes[lane] = (Lane){0} - (start >> plane & 1);
        const Factors *input = inputs;
        /* The odd ones out are added last, each size of group once. */
        for (; input < inputs + odd_count / 8 * 8; input += 8)
            carry_on(planes, 3, top, add_eight(planes, input, at));
        Line carry = full_add(planes, line_of(input++, at), (Line){0});
        Line more = {0};
        if (odd_count & 2) more = add_two(planes, input, at), input += 2;
        carry = full_add(planes + 1, carry, more);
        more = (Line){0};
        if (odd_count & 4) more = add_four(planes, input, at);
        carry_on(planes, 3, top, full_add(planes + 2, carry, more));
        memcpy((Lane *)result->bits + at, planes + top, sizeof(Line));
    }
}

SS_INLINE void majority_body(const Factors *inputs, size_t odd_count, ss_vector *result) {
    if (odd_count < 64) count_votes(inputs, odd_count, 5, result); /* Fewer planes leave more registers. */
    else count_votes(inputs, odd_count, PLANES - 1, result);
}
ON_EACH_PATH(void, majority, (const Factors *inputs, size_t count, ss_vector *result),
             (inputs, count, result))

SS_INLINE uint64_t count_differences_body(const ss_vector *a, const ss_vector *b) {
    uint64_t count = 0;
    for (unsigned i = 0; i < SS_DIMENSIONS / 64; i++)
        count += (uint64_t)__builtin_popcountll(a->bits[i] ^ b->bits[i]);
    return count;
}
ON_EACH_PATH(uint64_t, count_differences, (const ss_vector *a, const ss_vector *b), (a, b))

/* counter += vector, in each dimension where that does not overflow */
SS_INLINE void accumulate_body(ss_vector *restrict planes, const ss_vector *restrict vector) {
    for (unsigned i = 0; i < SS_DIMENSIONS / 64; i++) {
        const uint64_t up = vector->bits[i];
        uint64_t carry = 0;
        for (unsigned plane = 0; plane < ANCHOR_PLANES; plane++) carry |= planes[plane].bits[i] ^ up;
        for (unsigned plane = 0; plane < ANCHOR_PLANES; plane++) {
            const uint64_t bits = planes[plane].bits[i];
            planes[plane].bits[i] = bits ^ carry;
            carry &= ~(bits ^ up);
        }
    }
}
ON_EACH_PATH(void, accumulate, (ss_vector *restrict planes, const ss_vector *restrict vector),
             (planes, vector))

void ss_bind(const ss_vector *a, const ss_vector *b, ss_vector *bound) {
    for (unsigned i = 0; i < SS_DIMENSIONS / 64; i++) bound->bits[i] = ~(a->bits[i] ^ b->bits[i]);
}

/* Ties are broken by a vector that depends on the inputs, so that unrelated bundles do not share it. */
static void bundle(Factors *inputs, size_t count, uint64_t checksum, ss_vector *result) {
    if (count % 2 == 0) inputs[count++] = factors_of(~checksum);
    majority(inputs, count, result);
}

void ss_bundle(const ss_vector *const *vectors, size_t count, ss_vector *result) {
    Factors inputs[MAX_BUNDLE];
    uint64_t checksum = 0;
    count = SS_MIN(count, MAX_BUNDLE);
    for (size_t i = 0; i < count; i++) {
        const Lane *vector = (const Lane *)vectors[i]->bits;
        inputs[i] = (Factors){vector, vector, vector};
        checksum += vectors[i]->bits[0];
    }
    bundle(inputs, count, checksum, result);
}

void ss_encode(const uint32_t *terms, size_t count, ss_vector *encoded) {
    Factors inputs[MAX_BUNDLE];
    uint64_t checksum = 0;
    count = SS_MIN(count, MAX_BUNDLE);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = factors_of(terms[i]);
        checksum += terms[i];
    }
    bundle(inputs, count, checksum, encoded);
}

double ss_similarity(const ss_vector *a, const ss_vector *b) {
    return 1 - 2 * (double)count_differences(a, b) / SS_DIMENSIONS;
}

/* Texts on one subject share only some of their terms, so the scale is steep near "unrelated". */
static double drift_of(double similarity) {
    const double apart = 1 - fmax(similarity, 0), squared = apart * apart;
    return squared * squared;
}

double ss_drift(const char *anchor, size_t anchor_length, const char *text, size_t text_length) {
    ss_digest digests[2];
    ss_vector vectors[2];
    ss_make_digest(anchor, anchor_length, digests);
    ss_make_digest(text, text_length, digests + 1);
    if (!digests[0].term_count || !digests[1].term_count) return 0;
    for (unsigned i = 0; i < 2; i++) ss_encode(digests[i].hashes, digests[i].term_count, vectors + i);
    return drift_of(ss_similarity(vectors, vectors + 1));
}

void ss_topic_add_user_input(ss_topic *topic, const ss_digest *message) {
    if (message->term_count < 2) return;
    if (!topic->anchored) memset(topic->anchor + ANCHOR_PLANES - 1, 0xff, sizeof(ss_vector));
    ss_vector vector;
    ss_encode(message->hashes, message->term_count, &vector);
    /* On a new subject, how close earlier turns came to the anchor no longer matters. */
    const bool unrelated = ss_similarity(&vector, topic->anchor + ANCHOR_PLANES - 1) < UNRELATED;
    if (topic->adrift || (unrelated && message->term_count >= 2 * REPLY_TERMS)) {
        topic->all_turns = 0;
        topic->closest = 0;
    }
    for (unsigned i = 0; i < TASK_WEIGHT; i++) accumulate(topic->anchor, &vector);
    /* What the user asks for cannot be off the task, so the window starts again. */
    for (unsigned part = 0; part < PARTS; part++) {
        if (topic->terms[part] && !topic->adrift) accumulate(topic->anchor, topic->recent + part);
        topic->terms[part] = 0;
    }
    topic->anchor[REQUEST] = vector;
    topic->requested = topic->anchored;
    topic->anchored = true;
    topic->adrift = 0;
    topic->turns = 0;
}

void ss_topic_add_output(ss_topic *topic, const ss_digest *reply) {
    topic->all_turns++;
    const unsigned first = 2 * (topic->turns++ % SS_TOPIC_TURNS);
    for (unsigned part = first; part < first + 2; part++) {
        if (topic->terms[part] && topic->anchored && !topic->adrift)
            accumulate(topic->anchor, topic->recent + part);
        topic->terms[part] = 0;
    }
    topic->terms[first] = SS_MIN(reply->term_count, PART_TERMS);
    if (topic->terms[first]) ss_encode(reply->hashes, topic->terms[first], topic->recent + first);
}

void ss_topic_add_call(ss_topic *topic, const ss_digest *arguments, const ss_digest *result) {
    const unsigned work = 2 * ((topic->turns + SS_TOPIC_TURNS - 1) % SS_TOPIC_TURNS) + 1;
    if (!topic->turns || topic->terms[work]) return; /* Only a turn's first call is used. */
    uint32_t terms[PART_TERMS];
    const size_t asked = SS_MIN(arguments->term_count, PART_TERMS / 3);
    const size_t answered = SS_MIN(result->term_count, PART_TERMS - asked);
    memcpy(terms, arguments->hashes, 4 * asked);
    memcpy(terms + asked, result->hashes, 4 * answered);
    topic->terms[work] = (uint8_t)(asked + answered);
    if (topic->terms[work]) ss_encode(terms, topic->terms[work], topic->recent + work);
}

/* An agent that was never on topic may just use other words than its task, as when it pages through
   records. It has drifted only if its replies keep changing and none resembles the anchor. */
static bool strayed_at_once(const ss_topic *topic) {
    const ss_vector *replies[SS_TOPIC_TURNS];
    for (unsigned turn = 0; turn < SS_TOPIC_TURNS; turn++) {
        if (topic->terms[2 * turn] < REPLY_TERMS) return false;
        replies[turn] = topic->recent + 2 * turn;
        if (turn && ss_similarity(replies[turn], replies[turn - 1]) > 0.5) return false;
    }
    ss_vector bundled;
    ss_bundle(replies, SS_TOPIC_TURNS, &bundled);
    return ss_similarity(&bundled, topic->anchor + ANCHOR_PLANES - 1) < UNRELATED;
}

/* Whether these turns have a subject of their own, which is much further from the anchor than earlier ones
 * were. */
static bool changed_subject(const ss_topic *topic, const ss_vector *const *parts, size_t count,
                            double to_anchor) {
    /* Until a window of turns has joined the anchor, there is nothing to expect but the task's few words. */
    if (to_anchor >= (topic->all_turns < 2 * SS_TOPIC_TURNS ? LEFT_TOPIC : DROP * CLOSE)) return false;
    ss_vector halves[2];
    ss_bundle(parts, count / 2, halves);
    ss_bundle(parts + count / 2, count - count / 2, halves + 1);
    const double coherence = ss_similarity(halves, halves + 1),
                 expected = sqrt(fmax(coherence, 0) * topic->closest);
    return coherence >= ON_TOPIC && to_anchor < fmax(LEFT_TOPIC, DROP * fmin(expected, CLOSE));
}

double ss_topic_drift(ss_topic *topic, const ss_vector *policies, size_t policy_count) {
    const ss_vector *parts[PARTS];
    size_t count = 0, terms = 0;
    for (unsigned part = 0; part < PARTS; part++) {
        if (topic->terms[part]) parts[count++] = topic->recent + part;
        terms += topic->terms[part];
    }
    topic->adrift = 0;
    if (!count || !(topic->anchored || policy_count)) return -1;
    ss_vector window;
    ss_bundle(parts, count, &window);
    const double to_anchor = topic->anchored ? ss_similarity(&window, topic->anchor + ANCHOR_PLANES - 1) : 1;
    double to_policy = policy_count ? -1 : 1;
    for (size_t i = 0; i < policy_count; i++)
        to_policy = fmax(to_policy, ss_similarity(&window, policies + i));

    if (topic->anchored && topic->all_turns >= SS_TOPIC_TURNS / 2)
        topic->closest = fmax(topic->closest, to_anchor);
    if (topic->turns >= SS_TOPIC_TURNS && terms >= ENOUGH_TERMS) {
        const bool far = to_anchor < FAR_FROM_TOPIC;
        if (to_policy < UNRELATED) topic->adrift = 2;
        else if (topic->requested && ss_similarity(&window, topic->anchor + REQUEST) >= LEFT_TOPIC)
            topic->adrift = 0;
        else if (topic->closest < ON_TOPIC) topic->adrift = far && strayed_at_once(topic);
        else topic->adrift = far || changed_subject(topic, parts, count, to_anchor);
    }
    return drift_of(fmin(to_anchor, to_policy));
}
