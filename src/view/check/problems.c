#include "view/check/problems.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/array.h"

const char *tally_problem_name(tally_problem_kind kind) {
    static const char *const NAMES[TALLY_PROBLEM_KINDS] = {
        "damage", "missing", "failed",    "nonfinite", "divergence",
        "spike",  "stall",   "straggler", "backwards", "sink"};
    return NAMES[kind];
}

tally_problem *tally_problems_add(tally_problems *list, tally_problem_kind kind, const char *series,
                                  const int64_t *step, const char *format, ...) {
    list->failed |= !TALLY_RESERVE(list->items, list->capacity, list->count + 1);
    if (list->failed)
        return NULL;
    tally_problem *added = &list->items[list->count];
    *added = (tally_problem){.kind = kind,
                             .series = series ? strdup(series) : NULL,
                             .has_step = step != NULL,
                             .step = step ? *step : 0,
                             .rank = TALLY_NO_RANK,
                             .order = list->count++};
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&added->message, format, arguments) < 0)
        added->message = NULL;
    va_end(arguments);
    list->failed = !added->message || (series && !added->series);
    return list->failed ? NULL : added;
}

static int by_kind_and_step(const void *first, const void *second) {
    const tally_problem *left = first, *right = second;
    if (left->kind != right->kind)
        return left->kind < right->kind ? -1 : 1;
    if (left->step != right->step)
        return left->step < right->step ? -1 : 1;
    return left->order < right->order ? -1 : 1;
}

void tally_problems_finish(tally_problems *list) {
    size_t kept = 0;
    for (size_t index = 0; index < list->count; index++) {
        const tally_problem *each = &list->items[index];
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

void tally_problems_free(tally_problems *list) {
    for (size_t index = 0; index < list->count; index++) {
        free(list->items[index].message);
        free(list->items[index].series);
    }
    free(list->items);
}

void tally_json_add_problems(tally_json *document, const tally_problems *list) {
    tally_json_open(document, "problems", '[');
    for (size_t index = 0; index < list->count; index++) {
        const tally_problem *told = &list->items[index];
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "kind", tally_problem_name(told->kind));
        tally_json_string(document, "name", told->series);
        tally_json_optional(document, "step", told->has_step, tally_int(told->step));
        tally_json_optional(document, "rank", told->rank != TALLY_NO_RANK, tally_int(told->rank));
        tally_json_string(document, "message", told->message);
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
}
