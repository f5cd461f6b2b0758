#include "agent/storage.h"

#include <stdlib.h>

#include "agent/agent_inline.h"

enum { HASHES_BESIDE_DIGESTS = 8, FIRST_RECENT = 4 };

void ss_hold(ss_agent *agent, int64_t bytes) {
    agent->bytes += bytes;
    agent->meter->bytes += bytes;
}

static bool grow_vectors(ss_agent *agent, ss_vector **vectors, uint8_t *count, uint8_t wanted) {
    if (*count >= wanted) return true;
    ss_vector *grown = realloc(*vectors, wanted * sizeof *grown);
    if (!grown) return false;
    const size_t added = (size_t)(wanted - *count) * sizeof *grown;
    memset(grown + *count, 0, added);
    ss_hold(agent, (int64_t)added);
    *vectors = grown, *count = wanted;
    return true;
}

int ss_make_room(ss_agent *agent, size_t digest_bytes, int has_user_input, int has_output) {
    ss_topic *topic = &agent->topic;
    if (agent->rules->use_drift) {
        const uint8_t recent = 2 * topic->turns < FIRST_RECENT ? FIRST_RECENT : 2 * SS_TOPIC_TURNS;
        if (has_output && !grow_vectors(agent, &topic->recent, &topic->recent_count, recent)) return 0;
        if (has_user_input && !grow_vectors(agent, &topic->anchor, &topic->anchor_count, SS_ANCHOR_VECTORS))
            return 0;
    }
    const size_t before = ss_memory_bytes(&agent->memory);
    if (!ss_reserve(&agent->memory, digest_bytes / sizeof(uint32_t) + HASHES_BESIDE_DIGESTS)) return 0;
    ss_hold(agent, (int64_t)(ss_memory_bytes(&agent->memory) - before));
    return 1;
}

static void *copy_of(const void *block, size_t size, bool *failed) {
    void *copy = size ? malloc(size) : NULL;
    *failed |= size && !copy;
    return copy ? memcpy(copy, block, size) : NULL;
}

int ss_copy_agent(ss_agent *copy, const ss_agent *agent) {
    bool failed = false;
    *copy = *agent;
    copy->meter->bytes += copy->bytes;
    copy->memory.buckets = copy_of(agent->memory.buckets, ss_memory_bytes(&agent->memory), &failed);
    copy->topic.recent = copy_of(agent->topic.recent, agent->topic.recent_count * sizeof(ss_vector), &failed);
    copy->topic.anchor = copy_of(agent->topic.anchor, agent->topic.anchor_count * sizeof(ss_vector), &failed);
    return !failed;
}

void ss_release(ss_meter *meter, ss_agent *agent) {
    meter->bytes -= agent->bytes;
    free(agent->memory.buckets), free(agent->topic.recent), free(agent->topic.anchor);
    /* Another finalizer may yet end a span of this agent. */
    agent->bytes = 0;
    agent->memory = (ss_memory){0};
    agent->topic = (ss_topic){0};
}
