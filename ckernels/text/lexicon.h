/* The meanings that a word can have. The words themselves are in semconv/words.toml. */
#pragma once
#include "text/words.h"

#define SS_COMMON 1 /* Says nothing of a text's subject. */
#define SS_FAILURE 2
#define SS_PENDING 4
#define SS_NOTHING 8 /* Cancels a failure word beside it: "no errors", "error: null". */
#define SS_IDENTIFIER 16 /* The number after it is an id. */
#define SS_READS 32 /* A command that only looks at something. */
#define SS_NOT 64
#define SS_POSSIBLE 128 /* Beside SS_NOT it is a failure: "could not", "not found", "no such". */
#define SS_SEARCHES 256 /* A command that looks for something. */
#define SS_WRITES 512 /* A command that changes something. */
#define SS_FORMAT 1024 /* In an error: the call could not be read. */
#define SS_GUESS 2048
#define SS_SUCCESS 4096 /* What follows it is no failure: "updated the timeout". */
#define SS_COURTESY 8192 /* Thanks, praise or agreement. */
#define SS_WATCHES 16384 /* Asks to wait, or for a status. */
#define SS_REMARK 32768 /* The key of an argument that only tells people what a command is for. */

/* Give words a meaning, before any text is read. The table is for several hundred words in all. */
void ss_add_words(const char *text, size_t length, unsigned meaning);

/* Add each word's meanings to its traits. */
void ss_look_up(ss_batch *batch);
