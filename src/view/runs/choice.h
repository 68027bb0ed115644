/* Choosing series by name, and the order in which names are listed. */
#ifndef TALLY_VIEW_RUNS_CHOICE_H
#define TALLY_VIEW_RUNS_CHOICE_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"

/* All zeros keeps every name. */
typedef struct tally_choice {
    bool (*keeps)(const void *context, const char *name);
    const void *context;
} tally_choice;

static inline bool tally_is_kept(tally_choice choice, const char *name) {
    return !choice.keeps || choice.keeps(choice.context, name);
}

/* "run2" comes before "run10". */
static inline int tally_compare_names(const char *left, const char *right) {
    return strverscmp(left, right);
}

static inline int tally_by_name(const void *left, const void *right) {
    return tally_compare_names(*(char *const *)left, *(char *const *)right);
}

/* Afterwards no name can be found or added. */
static inline void tally_order_names(tally_names *names) {
    if (names->count)
        qsort((void *)names->texts, names->count, sizeof *names->texts, tally_by_name);
}

#endif
