#include "exchange/snapshot.h"

#include "base/utf8.h"

/* The first byte of an entry: a total, the windows that follow a declaration, the start of the
 * next scope, or media. */
enum { TOTAL = 0, HAS_STEP = 1, HAS_EPOCH = 2, NEXT_SCOPE = 4, MEDIA = 8 };

static void put_windows(tally_buffer *out, const tally_metric *metric) {
    if (metric->options.reduce == TALLY_RATE)
        return;
    bool has_step = !tally_window_is_empty(&metric->step);
    bool has_epoch = !tally_window_is_empty(&metric->epoch);
    tally_put_u8(out, (has_step ? HAS_STEP : 0) | (has_epoch ? HAS_EPOCH : 0));
    tally_put_declaration(out, metric->name, &metric->options, metric->label);
    if (has_step)
        tally_window_encode(&metric->step, out);
    if (has_epoch)
        tally_window_encode(&metric->epoch, out);
}

static void put_totals(tally_buffer *out, const tally_series_set *set, bool local) {
    for (size_t i = 0; i < set->names.count; i++) {
        const tally_series_state *series = &set->items[i];
        if (!series->total || tally_window_is_empty(series->total) ||
            series->total_is_local != local)
            continue;
        tally_put_u8(out, TOTAL);
        tally_put_sized(out, set->names.texts[i], strlen(set->names.texts[i]));
        tally_window_encode(series->total, out);
    }
}

/* A snapshot goes to all ranks, so even the writer's are left out if they are too large to travel.
 * The entry is then empty. */
static void put_media(tally_buffer *out, const tally_scope *scope) {
    const tally_buffer *open = &scope->outbox.media.open;
    bool fits = open->length <= tally_media_travel_limit(scope->table.world_size);
    tally_put_u8(out, MEDIA);
    tally_put_sized(out, open->data, fits ? open->length : 0);
}

void tally_put_snapshot(tally_buffer *out, const tally_scope *scopes, unsigned count, bool local) {
    for (const tally_scope *scope = scopes; scope < scopes + count; scope++) {
        const tally_table *table = &scope->table;
        if (scope > scopes)
            tally_put_u8(out, NEXT_SCOPE);
        for (size_t i = 0; local && i < table->open_epochs.count; i++)
            put_windows(out, table->open_epochs.items[i]);
        for (size_t i = 0; local && i < table->open_steps.count; i++)
            if (tally_window_is_empty(&table->open_steps.items[i]->epoch))
                put_windows(out, table->open_steps.items[i]);
        if (local && scope->outbox.media.open.length)
            put_media(out, scope);
        put_totals(out, &scope->catalog.series, local);
    }
}

tally_status tally_fail_state(tally_error *error) {
    return tally_fail(error, TALLY_INVALID,
                      "cannot load the state: it is damaged; use another checkpoint, or rewind to "
                      "this one's step");
}

/* With a NULL window, only checks the encoding. */
static tally_status read_window(tally_window *window, unsigned reducers, tally_cursor *in,
                                tally_error *error) {
    TALLY_SCOPED(tally_window_free) tally_window unused;
    tally_window_init(&unused, reducers);
    tally_status status = tally_window_combine(window ? window : &unused, in);
    if (status == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    return status == TALLY_OK ? TALLY_OK : tally_fail_state(error);
}

static tally_status restore_total(tally_restoring *restoring, tally_scope *scope, tally_cursor *in,
                                  tally_error *error) {
    tally_cursor name = tally_get_sized(in);
    size_t length = tally_cursor_left(&name);
    if (!length || length > TALLY_MAX_SERIES_BYTES ||
        !tally_utf8_is_valid((const char *)name.at, length))
        return tally_fail_state(error);
    bool drop = restoring->local && !restoring->same_ranks;
    restoring->dropped |= drop;
    if (drop || !restoring->apply)
        return read_window(NULL, TALLY_SUM, in, error);

    tally_series_set *set = &scope->catalog.series;
    uint32_t number = tally_series_enter(set, (const char *)name.at, length);
    if (number == TALLY_NO_NAME || !tally_series_total(&set->items[number]))
        return tally_fail_memory(error);
    tally_series_state *series = &set->items[number];
    series->total_is_writers = false;
    if (series->owner == TALLY_NO_OWNER)
        series->total_is_local = restoring->local;
    return read_window(series->total, TALLY_SUM, in, error);
}

static tally_status reopen_window(tally_metric *metric, tally_window *window,
                                  tally_metric_list *open, tally_cursor *in, tally_error *error) {
    bool was_empty = tally_window_is_empty(window);
    TALLY_TRY(read_window(window, window->reducers, in, error));
    if (was_empty && !tally_window_is_empty(window))
        tally_list_push(open, metric);
    return TALLY_OK;
}

tally_status tally_restore_metric(tally_scope *scope, const tally_declaration *declared,
                                  tally_metric **metric, tally_error *error) {
    if (tally_scope_check(scope, declared->name, &declared->options, error) != TALLY_OK)
        return tally_fail(error, TALLY_INVALID,
                          "cannot load the state, which has \"%.200s\" with other options than "
                          "this run (%.700s)",
                          declared->name, error->message);
    if (!metric)
        return TALLY_OK;
    if (!(*metric = tally_table_find(&scope->table, declared->name))) {
        TALLY_TRY(tally_table_add(&scope->table, declared->name, &declared->options,
                                  declared->label, metric, error));
        (*metric)->restored = true;
    }
    (*metric)->used = true;
    return TALLY_OK;
}

static tally_status restore_windows(tally_restoring *restoring, tally_scope *scope, unsigned has,
                                    tally_cursor *in, tally_error *error) {
    tally_declaration declared;
    const tally_metric_options *options = &declared.options;
    if (!tally_get_declaration(in, &declared) || options->reduce == TALLY_RATE ||
        has & ~((options->on_step ? HAS_STEP : 0U) | (options->on_epoch ? HAS_EPOCH : 0U)))
        return tally_fail_state(error);
    bool drop = (options->across || !options->sync_dist) && !restoring->same_ranks;
    restoring->dropped |= drop;
    tally_metric *metric = NULL;
    if (!drop)
        TALLY_TRY(tally_restore_metric(scope, &declared, restoring->apply ? &metric : NULL, error));
    if (!metric) {
        for (; has; has &= has - 1)
            TALLY_TRY(read_window(NULL, tally_own_reducers(options), in, error));
        return TALLY_OK;
    }

    tally_table *table = &scope->table;
    if (has & HAS_STEP)
        TALLY_TRY(reopen_window(metric, &metric->step, &table->open_steps, in, error));
    if (has & HAS_EPOCH)
        TALLY_TRY(reopen_window(metric, &metric->epoch, &table->open_epochs, in, error));
    return TALLY_OK;
}

static tally_status restore_media(tally_restoring *restoring, tally_scope *scope, tally_cursor *in,
                                  tally_error *error) {
    tally_cursor attachments = tally_get_sized(in);
    if (restoring->apply) {
        restoring->lacks_media |= !tally_cursor_left(&attachments);
        return tally_media_add(&scope->outbox.media, attachments, error);
    }
    tally_status status = tally_check_attachments(attachments);
    if (status == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    return status == TALLY_OK ? TALLY_OK : tally_fail_state(error);
}

tally_status tally_restore_snapshot(tally_restoring *restoring, tally_cursor in,
                                    tally_error *error) {
    tally_scope *scope = restoring->scopes;
    while (tally_cursor_left(&in)) {
        unsigned kind = tally_get_u8(&in);
        if (kind == TOTAL)
            TALLY_TRY(restore_total(restoring, scope, &in, error));
        else if (kind == MEDIA)
            TALLY_TRY(restore_media(restoring, scope, &in, error));
        else if (kind != NEXT_SCOPE)
            TALLY_TRY(restore_windows(restoring, scope, kind, &in, error));
        else if (++scope == restoring->scopes + restoring->scope_count)
            return tally_fail_state(error);
    }
    return in.failed ? tally_fail_state(error) : TALLY_OK;
}
