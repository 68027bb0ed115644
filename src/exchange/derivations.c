#include "exchange/derivations.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"

typedef struct tally_derived {
    tally_derivation function;
    void *context;
    uint32_t series[TALLY_PERIOD_COUNT];
    uint32_t *sources;
    tally_value *arguments;
    size_t source_count;
    size_t number;    /* In the order in which they were added. */
    bool had_sources; /* In one row. */
    bool told_failure;
    bool told_clash;
    bool downstream; /* Of the one that is being added. */
} derived;

static void free_derived(derived *item) {
    free(item->sources);
    free(item->arguments);
}

void tally_derivations_free(tally_derivations *derivations) {
    for (size_t i = 0; i < derivations->count; i++)
        free_derived(&derivations->items[i]);
    free(derivations->items);
    tally_names_free(&derivations->taken);
}

void tally_name_derived(const char *name, tally_period period, tally_series_name *series) {
    char *end = stpcpy(stpcpy(series->text, name), tally_period_suffix(period));
    series->length = (size_t)(end - series->text);
}

static bool enter_names(tally_derivations *derivations, tally_series_set *set, derived *item,
                        const char *name, const char *const *sources) {
    for (tally_period period = 0; period < TALLY_PERIOD_COUNT; period++) {
        tally_series_name taken;
        tally_name_derived(name, period, &taken);
        item->series[period] = tally_series_enter(set, taken.text, taken.length);
        if (item->series[period] == TALLY_NO_NAME ||
            tally_names_add(&derivations->taken, taken.text, taken.length) == TALLY_NO_NAME)
            return false;
    }
    for (size_t i = 0; i < item->source_count; i++) {
        item->sources[i] = tally_series_enter(set, sources[i], strlen(sources[i]));
        if (item->sources[i] == TALLY_NO_NAME)
            return false;
        set->items[item->sources[i]].is_source = true;
    }
    return true;
}

/* Most are no source of any so far, and then need no search through the others. */
static bool is_source(const derived *item, const tally_series_set *set) {
    for (tally_period period = 0; period < TALLY_PERIOD_COUNT; period++)
        if (set->items[item->series[period]].is_source)
            return true;
    return false;
}

static bool uses_marked(const derived *item, const tally_series_set *set) {
    for (size_t i = 0; i < item->source_count; i++)
        if (set->items[item->sources[i]].marked)
            return true;
    return false;
}

static void mark_results(const derived *item, tally_series_set *set, bool marked) {
    for (tally_period period = 0; period < TALLY_PERIOD_COUNT; period++)
        set->items[item->series[period]].marked = marked;
}

/* Finds those that need the results of `added`, and whether it would need its own. */
static bool closes_cycle(tally_derivations *derivations, tally_series_set *set,
                         const derived *added) {
    mark_results(added, set, true);
    for (size_t i = 0; i < derivations->count; i++) {
        derived *item = &derivations->items[i];
        item->downstream = uses_marked(item, set);
        mark_results(item, set, item->downstream);
    }
    bool is_cycle = uses_marked(added, set);
    mark_results(added, set, false);
    for (size_t i = 0; i < derivations->count; i++)
        mark_results(&derivations->items[i], set, false);
    return is_cycle;
}

/* Puts `added` after all that are not downstream of it, and before the rest. */
static bool insert(tally_derivations *derivations, const derived *added, bool feeds_others) {
    size_t count = derivations->count;
    if (!TALLY_RESERVE(derivations->items, derivations->capacity, 2 * count + 1))
        return false;
    derived *items = derivations->items;
    derived *later = items + count + 1;
    size_t earlier_count = feeds_others ? 0 : count;
    size_t later_count = 0;
    for (size_t i = earlier_count; i < count; i++)
        *(items[i].downstream ? &later[later_count++] : &items[earlier_count++]) = items[i];
    items[earlier_count] = *added;
    memmove(items + earlier_count + 1, later, later_count * sizeof *later);
    derivations->count++;
    return true;
}

tally_status tally_derivations_add(tally_derivations *derivations, tally_series_set *set,
                                   const char *name, tally_derivation function, void *context,
                                   const char *const *sources, size_t count, tally_error *error) {
    size_t taken_count = derivations->taken.count;
    derived added = {.function = function,
                     .context = context,
                     .sources = calloc(count, sizeof *added.sources),
                     .arguments = calloc(count, sizeof *added.arguments),
                     .source_count = count,
                     .number = derivations->count};
    bool has_memory =
        added.sources && added.arguments && enter_names(derivations, set, &added, name, sources);
    bool feeds_others = has_memory && is_source(&added, set);
    bool is_cycle = feeds_others && closes_cycle(derivations, set, &added);
    if (has_memory && !is_cycle && insert(derivations, &added, feeds_others))
        return TALLY_OK;
    free_derived(&added);
    tally_names_truncate(&derivations->taken, taken_count);
    if (!is_cycle)
        return tally_fail_memory(error);
    return tally_fail(error, TALLY_INVALID,
                      "cannot derive \"%.200s\": its sources are derived from it, in a cycle",
                      name);
}

/* Only another rank can have logged the name, since this one refuses to. */
static bool clashes(derived *item, const tally_series_set *set, uint32_t number,
                    tally_warnings *warnings) {
    if (set->items[number].owner == TALLY_NO_OWNER)
        return false;
    if (!item->told_clash)
        tally_warn(warnings,
                   "\"%.200s\" is not derived, because another rank logs that name; rename one",
                   set->names.texts[number]);
    item->told_clash = true;
    return true;
}

static tally_value evaluate(derived *item, const char *name, tally_warnings *warnings) {
    tally_value result;
    tally_error cause;
    cause.message[0] = '\0';
    if (item->function(item->context, item->arguments, item->source_count, &result, &cause) ==
        TALLY_OK)
        return result;
    if (!item->told_failure)
        tally_warn(warnings, "\"%.200s\" is NaN wherever its function fails: %.700s", name,
                   cause.message);
    item->told_failure = true;
    return tally_float(NAN);
}

static void give(tally_series_set *set, uint32_t number, tally_value value, bool plain,
                 bool prog_bar) {
    tally_series_state *series = &set->items[number];
    series->plain = plain;
    series->logger = !plain;
    series->prog_bar = prog_bar;
    tally_series_give(set, number, value, 0);
}

static void apply(derived *item, tally_series_set *set, tally_period period,
                  tally_warnings *warnings) {
    bool is_pair = false;
    bool prog_bar = true;
    for (size_t i = 0; i < item->source_count; i++) {
        if (!tally_series_is_in_row(set, item->sources[i]))
            return;
        const tally_series_state *source = &set->items[item->sources[i]];
        item->arguments[i] = tally_series_latest(source);
        is_pair |= source->plain;
        prog_bar &= source->prog_bar;
    }
    item->had_sources = true;
    uint32_t plain = item->series[TALLY_PERIOD_PLAIN];
    if (clashes(item, set, plain, warnings) ||
        (is_pair && clashes(item, set, item->series[period], warnings)))
        return;
    tally_value result = evaluate(item, set->names.texts[plain], warnings);
    if (is_pair)
        give(set, item->series[period], result, false, prog_bar);
    give(set, plain, result, is_pair, prog_bar);
}

void tally_derivations_apply(tally_derivations *derivations, tally_series_set *set,
                             tally_period period, tally_warnings *warnings) {
    for (size_t i = 0; i < derivations->count; i++)
        if (derivations->items[i].number < derivations->count - derivations->too_new)
            apply(&derivations->items[i], set, period, warnings);
}

static void tell_unused(const derived *item, const tally_series_set *set,
                        tally_warnings *warnings) {
    const char *name = set->names.texts[item->series[TALLY_PERIOD_PLAIN]];
    for (size_t i = 0; i < item->source_count; i++) {
        if (set->items[item->sources[i]].row)
            continue;
        tally_warn(warnings, "\"%.200s\" was never derived: no row had a series \"%.200s\"", name,
                   set->names.texts[item->sources[i]]);
        return;
    }
    tally_warn(warnings,
               "\"%.200s\" was never derived: no row had all of its sources; log them with the "
               "same on_step and on_epoch, before the same commit",
               name);
}

void tally_derivations_tell_unused(const tally_derivations *derivations,
                                   const tally_series_set *set, tally_warnings *warnings) {
    enum { MOST_TOLD = 10 };
    bool has_results = false;
    for (size_t number = 0; derivations->count && number < set->names.count; number++)
        has_results |= set->items[number].row != 0;
    for (size_t i = 0, told = 0; has_results && i < derivations->count && told < MOST_TOLD; i++)
        if (!derivations->items[i].had_sources) {
            tell_unused(&derivations->items[i], set, warnings);
            told++;
        }
}
