#include "runs/problems.h"

#include <stdlib.h>
#include <string.h>

#include "arguments/arguments.h"
#include "terminal/terminal.h"

static const char *const KIND_NAMES[PROBLEM_KINDS] = {"damage", "missing", "failed",    "nonfinite",
                                                      "spike",  "stall",   "backwards", "sink"};
enum { KIND_WIDTH = 11, SHOWN_OF_A_KIND = 12 };

void problems_ignore(problem_list *list, const char *kinds) {
    char *words = duplicate(kinds);
    for (char *rest = words, *word; (word = strsep(&rest, ","));)
        list->ignored[choose("kind of problem", word, KIND_NAMES, PROBLEM_KINDS)] = true;
    free(words);
}

problem *problems_add(problem_list *list, problem_kind kind, const char *series,
                      const int64_t *step, char *message) {
    RESERVE(list->items, list->capacity, list->count + 1);
    list->items[list->count] = (problem){.kind = kind,
                                         .message = message,
                                         .series = series ? duplicate(series) : NULL,
                                         .has_step = step != NULL,
                                         .step = step ? *step : 0,
                                         .rank = TALLY_NO_RANK,
                                         .order = list->count};
    return &list->items[list->count++];
}

static int by_kind_and_step(const void *first, const void *second) {
    const problem *left = first, *right = second;
    if (left->kind != right->kind)
        return left->kind < right->kind ? -1 : 1;
    if (left->step != right->step)
        return left->step < right->step ? -1 : 1;
    return left->order < right->order ? -1 : 1;
}

void problems_finish(problem_list *list) {
    size_t kept = 0;
    for (size_t index = 0; index < list->count; index++) {
        const problem *each = &list->items[index];
        if (list->ignored[each->kind] || each->withdrawn) {
            free(each->message);
            free(each->series);
        } else {
            list->items[kept++] = *each;
        }
    }
    list->count = kept;
    if (kept)
        qsort(list->items, kept, sizeof *list->items, by_kind_and_step);
}

/* When a model diverges, hundreds of series turn NaN together, and the first ones tell why. */
void problems_print(const problem_list *list) {
    size_t counts[PROBLEM_KINDS] = {0};
    for (size_t index = 0; index < list->count; index++) {
        const problem *told = &list->items[index];
        size_t count = ++counts[told->kind];
        if (count <= SHOWN_OF_A_KIND) {
            print(told->kind <= NONFINITE ? BAD : DOUBTFUL, "%-*s", KIND_WIDTH,
                  KIND_NAMES[told->kind]);
            print_wrapped(PLAIN, told->message);
        } else if (index + 1 == list->count || told[1].kind != told->kind) {
            print_spaces(KIND_WIDTH);
            print(FAINT, "and %zu more, which --json lists\n", count - SHOWN_OF_A_KIND);
        }
    }
}

void json_add_problems(json *document, const problem_list *list) {
    json_open(document, "problems", '[');
    for (size_t index = 0; index < list->count; index++) {
        const problem *told = &list->items[index];
        json_open(document, NULL, '{');
        json_string(document, "kind", KIND_NAMES[told->kind]);
        json_string(document, "name", told->series);
        json_optional(document, "step", told->has_step, tally_int(told->step));
        json_optional(document, "rank", told->rank != TALLY_NO_RANK, tally_int(told->rank));
        json_string(document, "message", told->message);
        json_close(document, '}');
    }
    json_close(document, ']');
}
