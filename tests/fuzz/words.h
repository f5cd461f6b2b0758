/* Gives the kernels one word for each meaning, in the order of their bits. */
#include <string.h>

#include "text/lexicon.h"

static void add_words(void) {
    static const char WORDS[] = "error pending no id cat not such grep edit parse assume ok thanks wait why";
    unsigned meaning = 2;
    for (const char *word = WORDS; word < WORDS + sizeof WORDS; word += strcspn(word, " ") + 1, meaning *= 2)
        ss_add_words(word, strcspn(word, " "), meaning);
}
