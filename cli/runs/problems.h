/* What `check` has found wrong with a run. */
#ifndef CLI_RUNS_PROBLEMS_H
#define CLI_RUNS_PROBLEMS_H

#include "text/json.h"

/* The gravest first. */
typedef enum problem_kind {
    DAMAGE,
    MISSING,
    FAILED,
    NONFINITE,
    SPIKE,
    STALL,
    BACKWARDS,
    SINK
} problem_kind;
enum { PROBLEM_KINDS = SINK + 1 };

typedef struct problem {
    problem_kind kind;
    char *message;
    char *series; /* NULL if it is about none. */
    bool has_step;
    int64_t step;
    bool withdrawn;
    int rank;
    size_t order;
} problem;

/* All zeros is an empty list. */
typedef struct problem_list {
    bool ignored[PROBLEM_KINDS];
    problem *items;
    size_t count, capacity;
} problem_list;

/* `kinds` are names parted by commas. An unknown one ends the program. */
void problems_ignore(problem_list *list, const char *kinds);
/* Takes over `message`. `series` and `step` may be NULL. */
problem *problems_add(problem_list *list, problem_kind kind, const char *series,
                      const int64_t *step, char *message);
/* Drops the ignored and the withdrawn ones, and sorts the rest by kind and step. */
void problems_finish(problem_list *list);
void problems_print(const problem_list *list);
void json_add_problems(json *document, const problem_list *list);

#endif
