/* Giving names their meaning: metrics that are logged, and series that are derived. */
#include "run/run.h"

static tally_status check_given_name(const char *verb, const char *name, tally_error *error) {
    if (!name)
        return tally_fail(error, TALLY_INVALID, "cannot %s a name that is NULL", verb);
    return tally_check_name(verb, name, strnlen(name, TALLY_MAX_NAME_BYTES + 1), error);
}

tally_status tally_run_check_metric(tally_run *run, const char *name,
                                    const tally_metric_options *options, tally_error *error) {
    TALLY_TRY(tally_table_check(&run->table, name, options, error));
    tally_series_name series;
    for (unsigned at = 0;
         run->derivations.count && tally_next_series_name(name, options, &at, &series);)
        if (tally_is_derived(&run->derivations, series.text, series.length))
            return tally_fail(error, TALLY_INVALID,
                              "cannot log \"%.200s\": \"%.200s\" is derived; rename one of them",
                              name, series.text);
    return TALLY_OK;
}

static void adopt_prog_bar(tally_run *run, tally_metric *metric, bool prog_bar) {
    for (; metric; metric = metric->rate) {
        metric->restored = false;
        metric->options.prog_bar = prog_bar;
        if (metric->reference < run->outbox.agreed_count)
            tally_catalog_link(&run->merge.catalog, metric->reference, metric);
    }
}

tally_status tally_define(tally_run *run, const char *name, const tally_metric_options *options,
                          tally_metric **metric, tally_error *error) {
    TALLY_TRY(check_given_name("log", name, error));
    if (run->table.closed)
        return tally_fail(error, TALLY_CLOSED, "cannot log \"%.200s\": the run is closed", name);
    tally_metric *known = tally_table_find(&run->table, name);
    if (known && known->field) {
        *metric = known;
        return TALLY_OK;
    }
    if (options && options->size < sizeof *options)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\": start its options from tally_metric_defaults()",
                          name);
    tally_metric_options settled = options ? *options : tally_metric_defaults();
    TALLY_TRY(tally_options_settle(&settled, name, error));
    TALLY_TRY(tally_run_check_metric(run, name, &settled, error));
    if (!known)
        return tally_table_add(&run->table, name, &settled, metric, error);

    if (known->restored)
        adopt_prog_bar(run, known, settled.prog_bar);
    if (known->options.prog_bar != settled.prog_bar)
        return tally_fail(error, TALLY_INVALID,
                          "cannot log \"%.200s\" with prog_bar=%s: it was logged with "
                          "prog_bar=%s, and a name keeps its options; use those, or another name",
                          name, settled.prog_bar ? "True" : "False",
                          settled.prog_bar ? "False" : "True");
    *metric = known;
    return TALLY_OK;
}

static tally_status check_free_to_derive(tally_run *run, const char *name, tally_error *error) {
    const tally_series_set *set = tally_run_series(run);
    for (int scope = TALLY_SCOPE_PLAIN; scope >= 0; scope--) {
        tally_series_name taken;
        tally_name_derived(name, (tally_scope)scope, &taken);
        uint32_t number = tally_names_find(&set->names, taken.text, taken.length);
        const tally_metric *metric = tally_table_find(&run->table, taken.text);
        bool is_logged = (metric && metric->field) ||
                         tally_table_owner(&run->table, taken.text, taken.length) ||
                         (number != TALLY_NO_NAME && set->items[number].owner != TALLY_NO_OWNER);
        if (is_logged || tally_is_derived(&run->derivations, taken.text, taken.length))
            return tally_fail(
                error, TALLY_INVALID,
                "cannot derive \"%.200s\": \"%.200s\" is already %s; use another name", name,
                taken.text, is_logged ? "logged" : "derived");
    }
    return TALLY_OK;
}

tally_status tally_derive(tally_run *run, const char *name, tally_derivation function,
                          void *context, const char *const *sources, size_t count,
                          tally_error *error) {
    TALLY_TRY(check_given_name("derive", name, error));
    TALLY_TRY(tally_run_check_open(run, "derive", error));
    if (!function || !count || !sources)
        return tally_fail(error, TALLY_INVALID,
                          "cannot derive \"%.200s\": give a function and at least one source",
                          name);
    for (size_t i = 0; i < count; i++) {
        TALLY_TRY(check_given_name("derive from", sources[i], error));
        const tally_metric *source = tally_table_find(&run->table, sources[i]);
        if (source && source->field)
            return tally_fail(error, TALLY_INVALID,
                              "cannot derive \"%.200s\" from \"%s\", which is a field of the row "
                              "and not a series; log it under another name too",
                              name, source->name);
    }
    TALLY_TRY(check_free_to_derive(run, name, error));
    return tally_derivations_add(&run->derivations, tally_run_series(run), name, function, context,
                                 sources, count, error);
}
