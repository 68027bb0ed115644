/* Choosing names by globs, and guessing which name a mistyped one stands for. */
#ifndef CLI_ARGUMENTS_PATTERNS_H
#define CLI_ARGUMENTS_PATTERNS_H

#include <stdbool.h>

#include "text/text.h"

/* A name also matches itself, whatever characters it has. A star matches slashes too. */
bool matches(const char *pattern, const char *name);
bool matches_any(const strings *patterns, const char *name);
/* As matches_any, but no patterns at all choose every name. */
bool is_chosen(const strings *patterns, const char *name);

/* The name most like `typed`, or NULL if none is close. */
const char *closest_name(const char *typed, const strings *names);

/* New strings. The second explains the first pattern that matches nothing, or is NULL. */
char *explain_no_match(const char *pattern, const strings *names);
char *explain_unmatched(const strings *patterns, const strings *names);
/* Ends the program unless each pattern matches one of the series `names`. */
void require_matches(const strings *patterns, const strings *names);

typedef struct selection {
    const strings *patterns; /* None chooses all. */
    const strings *excluded; /* May be NULL. */
} selection;

/* For the library. `given` must outlast it. */
tally_choice choice_of(const selection *given);

#endif
