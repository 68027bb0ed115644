#include "exchange/scope.h"

#include "base/clock.h"
#include "base/structs.h"

void tally_scope_init(tally_scope *scope) {
    *scope = (tally_scope){0};
    tally_table_init(&scope->table);
    scope->catalog.world_size = 1;
}

void tally_scope_free(tally_scope *scope) {
    tally_table_free(&scope->table);
    tally_outbox_free(&scope->outbox);
    tally_catalog_free(&scope->catalog);
    tally_derivations_free(&scope->derivations);
    tally_names_free(&scope->told);
}

void tally_scope_clear(tally_scope *scope) {
    tally_table_clear_steps(&scope->table);
    tally_table_clear_epochs(&scope->table);
    tally_media_clear(&scope->outbox.media);
    scope->started.step = scope->started.epoch = tally_steady_time();
}

void tally_scope_clear_totals(tally_scope *scope) {
    tally_series_set *set = &scope->catalog.series;
    for (size_t i = 0; i < set->names.count; i++)
        if (set->items[i].total)
            tally_window_clear(set->items[i].total);
}

bool tally_scope_tell_once(tally_scope *scope, const char *name) {
    tally_metric *own = tally_table_find(&scope->table, name);
    if (own)
        own->met_told = true;
    size_t count = scope->told.count;
    return tally_names_add(&scope->told, name, strlen(name)) >= count;
}

void tally_scope_watch_again(tally_scope *scope) {
    for (size_t i = 0; i < scope->told.count; i++) {
        tally_metric *own = tally_table_find(&scope->table, scope->told.texts[i]);
        if (own)
            own->met_told = false;
    }
}

void tally_scope_tell_anew(tally_scope *scope) {
    tally_scope_watch_again(scope);
    tally_names_free(&scope->told);
}

static tally_status check_given_name(const char *verb, const char *name, tally_error *error) {
    if (!name)
        return tally_fail(error, TALLY_INVALID, "cannot %s a name that is NULL", verb);
    return tally_check_name(verb, name, strnlen(name, TALLY_MAX_NAME_BYTES + 1), error);
}

tally_status tally_scope_check(tally_scope *scope, const char *name,
                               const tally_metric_options *options, tally_error *error) {
    TALLY_TRY(tally_table_check(&scope->table, name, options, error));
    tally_series_name series;
    for (unsigned at = 0;
         scope->derivations.count &&
         tally_next_series_name(name, options, scope->table.world_size, &at, &series);)
        if (tally_is_derived(&scope->derivations, series.text, series.length))
            return tally_fail(error, TALLY_INVALID,
                              "cannot log \"%.200s\": \"%.200s\" is derived; rename one of them",
                              name, series.text);
    return TALLY_OK;
}

static void adopt_prog_bar(tally_scope *scope, tally_metric *metric, bool prog_bar) {
    for (; metric; metric = metric->rate) {
        metric->restored = false;
        metric->options.prog_bar = prog_bar;
        if (metric->reference < scope->outbox.agreed_count)
            tally_catalog_link(&scope->catalog, metric->reference, metric);
    }
}

tally_status tally_scope_define(tally_scope *scope, const char *name,
                                const tally_metric_options *options, const char *label,
                                tally_metric **metric, tally_error *error) {
    TALLY_TRY(check_given_name("log", name, error));
    if (scope->table.closed)
        return tally_fail(error, TALLY_CLOSED, "cannot log \"%.200s\": the run is closed", name);
    tally_metric *known = tally_table_find(&scope->table, name);
    if (known && known->field) {
        *metric = known;
        return TALLY_OK;
    }
    if (options && !TALLY_IS_SIZED(options))
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": start its options from tally_metric_defaults()",
                          name);
    tally_metric_options settled = tally_metric_defaults();
    if (options)
        TALLY_COPY_FIELDS(&settled, options);
    tally_quantile_list quantiles;
    TALLY_TRY(tally_options_settle(&settled, name, &quantiles, error));
    TALLY_TRY(tally_scope_check(scope, name, &settled, error));
    if (!known)
        return tally_table_add(&scope->table, name, &settled, label, metric, error);

    if (known->restored)
        adopt_prog_bar(scope, known, settled.prog_bar);
    if (known->options.prog_bar != settled.prog_bar)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\" with prog_bar=%s: it was logged with "
                          "prog_bar=%s, and a name keeps its options; use those, or another name",
                          name, settled.prog_bar ? "True" : "False",
                          settled.prog_bar ? "False" : "True");
    *metric = known;
    return TALLY_OK;
}

static tally_status check_free_to_derive(tally_scope *scope, const char *name, tally_error *error) {
    const tally_series_set *set = &scope->catalog.series;
    for (int period = TALLY_PERIOD_PLAIN; period >= 0; period--) {
        tally_series_name taken;
        tally_name_derived(name, (tally_period)period, &taken);
        uint32_t number = tally_names_find(&set->names, taken.text, taken.length);
        const tally_metric *metric = tally_table_find(&scope->table, taken.text);
        bool is_logged = (metric && metric->field) ||
                         tally_table_owner(&scope->table, taken.text, taken.length) ||
                         (number != TALLY_NO_NAME && set->items[number].owner != TALLY_NO_OWNER);
        if (is_logged || tally_is_derived(&scope->derivations, taken.text, taken.length))
            return tally_fail(
                error, TALLY_INVALID,
                "cannot derive \"%.200s\": \"%.200s\" is already %s; use another name", name,
                taken.text, is_logged ? "logged" : "derived");
    }
    return TALLY_OK;
}

tally_status tally_scope_derive(tally_scope *scope, const char *name, tally_derivation function,
                                void *context, const char *const *sources, size_t count,
                                tally_error *error) {
    TALLY_TRY(check_given_name("derive", name, error));
    if (!function || !count || !sources)
        return tally_fail(error, TALLY_INVALID,
                          "cannot derive \"%.200s\": give a function and at least one source",
                          name);
    for (size_t i = 0; i < count; i++) {
        TALLY_TRY(check_given_name("derive from", sources[i], error));
        const tally_metric *source = tally_table_find(&scope->table, sources[i]);
        if (source && source->field)
            return tally_fail(error, TALLY_INVALID,
                              "cannot derive \"%.200s\" from \"%s\", which is a field of the row "
                              "and not a series; log it under another name too",
                              name, source->name);
    }
    TALLY_TRY(check_free_to_derive(scope, name, error));
    return tally_derivations_add(&scope->derivations, &scope->catalog.series, name, function,
                                 context, sources, count, error);
}
