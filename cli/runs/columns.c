#include "runs/columns.h"

#include "arguments/patterns.h"

static tally_result_kind kind_of(const char *pattern, const strings *names) {
    tally_result_kind kind = TALLY_RESULT_MAX;
    while (strncmp(pattern, tally_result_prefix(kind), strlen(tally_result_prefix(kind))) != 0)
        kind--;
    for (size_t index = 0; kind != TALLY_RESULT_LAST && index < names->count; index++)
        if (matches(pattern, names->items[index]))
            return TALLY_RESULT_LAST;
    return kind;
}

strings series_patterns(const strings *patterns, const strings *names) {
    strings wanted = {0};
    for (size_t index = 0; index < patterns->count; index++) {
        const char *pattern = patterns->items[index];
        size_t prefix = strlen(tally_result_prefix(kind_of(pattern, names)));
        strings_add(&wanted, pattern);
        if (prefix)
            strings_add(&wanted, pattern + prefix);
    }
    return wanted;
}

bool is_named(const result_column *column, const char *pattern, const strings *names) {
    return column->kind == kind_of(pattern, names) &&
           matches(pattern + strlen(tally_result_prefix(column->kind)), column->series);
}

result_columns choose_results(const strings *patterns, const strings *names) {
    result_columns columns = {0};
    strings earlier[TALLY_RESULT_KINDS] = {{0}};
    for (size_t index = 0; index < patterns->count; index++) {
        tally_result_kind kind = kind_of(patterns->items[index], names);
        const char *prefix = tally_result_prefix(kind);
        char *pattern = patterns->items[index] + strlen(prefix);
        require_matches(&(strings){&pattern, 1, 0}, names);
        for (size_t at = 0; at < names->count; at++) {
            if (!matches(pattern, names->items[at]) ||
                matches_any(&earlier[kind], names->items[at]))
                continue;
            char *title = formatted("%s%s", prefix, names->items[at]);
            RESERVE(columns.items, columns.capacity, columns.count + 1);
            columns.items[columns.count++] = (result_column){title, title + strlen(prefix), kind};
        }
        strings_add(&earlier[kind], pattern);
    }
    for (size_t kind = 0; kind < TALLY_RESULT_KINDS; kind++)
        strings_free(&earlier[kind]);
    return columns;
}

static void refuse_setting(const char *option, const char *pattern,
                           const tally_config_table *configs) {
    strings keys = {0};
    for (size_t index = 0; index < configs->count; index++)
        strings_add(&keys, configs->lines[index].key);
    const char *closest = closest_name(pattern, &keys);
    if (closest)
        fail("%s: no run has the setting \"%s\"; did you mean \"%s\"?", option, pattern, closest);
    fail("%s: no run has the setting \"%s\"; steptally show lists those of a run", option, pattern);
}

void require_setting(const char *option, const char *key, const tally_config_table *configs) {
    for (size_t index = 0; index < configs->count; index++)
        if (strcmp(configs->lines[index].key, key) == 0)
            return;
    refuse_setting(option, key, configs);
}

const tally_config_line **choose_settings(const char *option, const strings *patterns,
                                          const tally_config_table *configs) {
    const tally_config_line **lines =
        (const tally_config_line **)allocate(configs->count + 1, sizeof(tally_config_line *));
    for (size_t index = 0, count = 0; index < patterns->count; index++) {
        bool found = false;
        for (size_t at = 0; at < configs->count; at++) {
            if (!matches(patterns->items[index], configs->lines[at].key))
                continue;
            found = true;
            if (!matches_any(&(strings){patterns->items, index, 0}, configs->lines[at].key))
                lines[count++] = &configs->lines[at];
        }
        if (!found)
            refuse_setting(option, patterns->items[index], configs);
    }
    return lines;
}
