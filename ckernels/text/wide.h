/* Reads code points, which Python gives many times as fast as it writes UTF-8 for a text that is not ASCII.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Write how many bytes each text takes as UTF-8. The texts lie end to end in `points`. */
void ss_utf8_sizes(const uint32_t *points, const uint32_t *lengths, size_t text_count, uint32_t *sizes);

typedef struct {
    size_t pairs, rest; /* How many were written. */
} ss_parted;

/* Part a text's Han from the rest. Han has no spaces, so its terms are pairs of characters: the first of a
   run, and one in eight of the others. The character decides which, so a repeat gives the same terms.
   `pairs` gets these, at most one for three bytes of UTF-8. `rest` gets the rest as UTF-8, with a space for
   each stretch of Han, its punctuation and what is too short to be a term: never more than the whole text
   takes. */
ss_parted ss_part_han(const uint32_t *points, size_t length, uint32_t *pairs, char *rest);
