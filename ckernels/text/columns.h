/* Picks items out of columns of numbers, with no branch on what they hold. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Items are taken in groups, so each array here needs room for this many more than it holds. */
#define SS_GROUP 8

/* List the places of the keys that have one of the bits `any` and none of `none`. Returns how many. */
size_t ss_find(const uint32_t *keys, size_t count, uint32_t any, uint32_t none, uint16_t *places);

/* Copy the values whose keys have none of the bits `none`. Returns how many. `kept` may be `values`. */
size_t ss_filter(const uint32_t *values, const uint32_t *keys, size_t count, uint32_t none, uint32_t *kept);

/* List the places at which stretches of bytes that are not zero start and end, in turn. Returns how many
   stretches. `count` is a multiple of 32. */
size_t ss_find_stretches(const uint8_t *bytes, size_t count, uint16_t *edges);
