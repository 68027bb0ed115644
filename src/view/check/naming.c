#include "view/check/naming.h"

#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each of these gives the length of `name` without some ending, or `length` if it has none. */
static size_t without_ending(const char *name, size_t length, const char *const *endings) {
    for (; *endings; endings++) {
        size_t ending = strlen(*endings);
        if (length > ending && memcmp(name + length - ending, *endings, ending) == 0)
            return length - ending;
    }
    return length;
}

static size_t without_numbered(const char *name, size_t length, const char *word) {
    size_t stem = length;
    while (stem && strchr("0123456789.", name[stem - 1]))
        stem--;
    size_t bare = without_ending(name, stem, WORDS(word));
    return bare < stem && stem < length ? bare : length;
}

static size_t without_window(const char *name, size_t length) {
    return without_ending(name, length, WORDS("_step", "_epoch"));
}

static size_t without_across(const char *name, size_t length) {
    size_t bare = without_ending(name, length, WORDS("/min", "/mean", "/max"));
    return bare < length ? bare : without_numbered(name, length, "/rank");
}

static size_t without_reducer(const char *name, size_t length) {
    size_t bare = without_ending(
        name, length, WORDS("/mean", "/sum", "/min", "/max", "/last", "/std", "/total", "/rate"));
    return bare < length ? bare : without_numbered(name, length, "/p");
}

bool tally_is_a_rank(const char *series) {
    size_t length = without_window(series, strlen(series));
    return without_ending(series, length, WORDS("/min_rank", "/max_rank")) < length;
}

bool tally_is_time_or_load(const char *series) {
    if (strncmp(series, "system/", 7) != 0)
        return strncmp(series, "time/", 5) == 0;
    size_t length = without_across(series, strlen(series));
    return without_ending(series, length,
                          WORDS("_percent", "_mib", "_gib", "_mib_per_s", "_watts", "_celsius",
                                "/throttled")) < length;
}

bool tally_belongs_to_any(const char *series, const tally_names *metrics) {
    size_t whole = strlen(series), windowless = without_window(series, whole);
    size_t pooled = without_across(series, windowless);
    const size_t stems[] = {whole, windowless, pooled, without_reducer(series, windowless),
                            without_reducer(series, pooled)};
    for (size_t i = 0; i < sizeof stems / sizeof *stems; i++)
        if (tally_names_find(metrics, series, stems[i]) != TALLY_NO_NAME)
            return true;
    return false;
}
