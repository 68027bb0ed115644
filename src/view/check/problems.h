/* What `check` has found wrong with a run. */
#ifndef TALLY_VIEW_CHECK_PROBLEMS_H
#define TALLY_VIEW_CHECK_PROBLEMS_H

#include "view/text/json.h"

/* The gravest first. */
typedef enum tally_problem_kind {
    TALLY_PROBLEM_DAMAGE,
    TALLY_PROBLEM_MISSING,
    TALLY_PROBLEM_FAILED,
    TALLY_PROBLEM_NONFINITE,
    TALLY_PROBLEM_DIVERGENCE,
    TALLY_PROBLEM_SPIKE,
    TALLY_PROBLEM_STALL,
    TALLY_PROBLEM_STRAGGLER,
    TALLY_PROBLEM_BACKWARDS,
    TALLY_PROBLEM_SINK
} tally_problem_kind;
enum { TALLY_PROBLEM_KINDS = TALLY_PROBLEM_SINK + 1 };

typedef struct tally_problem {
    tally_problem_kind kind;
    char *message;
    char *series; /* NULL if it is about none. */
    bool has_step;
    int64_t step;
    bool withdrawn;
    int rank;
    size_t writer; /* Of the log whose event told of it. */
    size_t order;
} tally_problem;

/* All zeros is an empty list. */
typedef struct tally_problems {
    bool ignored[TALLY_PROBLEM_KINDS];
    tally_problem *items;
    size_t count, capacity;
    bool failed; /* Memory was short for one. */
} tally_problems;

const char *tally_problem_name(tally_problem_kind kind);

/* `series` and `step` may be NULL. Gives the new problem, or NULL if the list has failed. */
tally_problem *tally_problems_add(tally_problems *list, tally_problem_kind kind, const char *series,
                                  const int64_t *step, const char *format, ...) TALLY_PRINTF(5);
/* Drops the ignored and the withdrawn ones, and sorts the rest by kind and step. */
void tally_problems_finish(tally_problems *list);
void tally_problems_free(tally_problems *list);
void tally_json_add_problems(tally_json *document, const tally_problems *list);

#endif
