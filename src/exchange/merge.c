#include "exchange/merge.h"

#include <stdlib.h>

#include "base/array.h"

typedef struct tally_source {
    tally_cursor parts[TALLY_PART_COUNT];
    size_t first_declared;
    uint32_t declared_count;
    int rank;
    bool is_local;
} source;

void tally_merge_free(tally_merge *merge) {
    tally_catalog_free(&merge->catalog);
    free(merge->sources);
    free(merge->declared);
    free(merge->in_section);
    free(merge->findings);
}

static tally_status enter_declarations(tally_merge *merge, source *from, tally_cursor in,
                                       tally_error *error) {
    while (tally_cursor_left(&in)) {
        tally_declaration declaration;
        size_t place = from->first_declared + from->declared_count++;
        if (!tally_get_declaration(&in, &declaration))
            return tally_fail_frame(error, from->rank);
        if (!TALLY_RESERVE(merge->declared, merge->declared_capacity, place + 1))
            return tally_fail_memory(error);
        TALLY_TRY(tally_catalog_enter(&merge->catalog, &declaration, from->rank,
                                      &merge->declared[place], error));
    }
    return TALLY_OK;
}

static bool find_parts(source *from, tally_cursor body, tally_cursor tail, bool ends_epoch) {
    from->parts[TALLY_PART_COMMITS] = tally_get_sized(&body);
    from->parts[TALLY_PART_RATES] = tally_get_sized(&body);
    for (tally_part part = TALLY_PART_RATES; ends_epoch && part < TALLY_PART_COUNT; part++)
        from->parts[part] = tally_get_sized(&tail);
    return !body.failed && !tail.failed;
}

static double get_seconds(tally_cursor *in) {
    uint64_t nanoseconds = tally_get_varint(in);
    return (double)(nanoseconds ? nanoseconds : 1) * 1e-9;
}

/* Rates use the writer's clock. A writer that only waits for this exchange has no window open, and
 * the lowest rank that has stands in. */
static int timekeeper(const tally_gather *gather, int writer_rank) {
    if (gather->frames[writer_rank].call == gather->lowest)
        return writer_rank;
    int rank = 0;
    while (gather->frames[rank].call != gather->lowest)
        rank++;
    return rank;
}

tally_status tally_merge_begin(tally_merge *merge, const tally_gather *gather,
                               const tally_frame *local, const tally_metric_list *declared,
                               int writer_rank, tally_error *error) {
    int world_size = gather->transport.world_size;
    int own_rank = gather->transport.rank;
    int clock_rank = timekeeper(gather, writer_rank);
    bool ends_epoch = gather->lowest == TALLY_CALL_END_EPOCH || gather->lowest == TALLY_CALL_CLOSE;
    merge->source_count = (size_t)world_size + 1;
    if (!TALLY_RESERVE(merge->sources, merge->source_capacity, merge->source_count))
        return tally_fail_memory(error);
    merge->agreed_count = (uint32_t)merge->catalog.names.count;
    merge->has_open_step = false;
    merge->is_writer = own_rank == writer_rank;

    size_t declared_count = 0;
    for (int rank = 0; rank < world_size; rank++) {
        source *from = &merge->sources[rank];
        *from = (source){.rank = rank, .first_declared = declared_count};
        tally_cursor body = gather->frames[rank].body;
        if (tally_get_varint(&body) != merge->agreed_count)
            return tally_fail_frame(error, rank);
        TALLY_TRY(enter_declarations(merge, from, tally_get_sized(&body), error));
        declared_count += from->declared_count;
        double step_seconds = get_seconds(&body);
        double epoch_seconds = get_seconds(&body);
        if (rank == clock_rank)
            merge->spans = (tally_spans){step_seconds, epoch_seconds};
        merge->has_open_step |= tally_get_u8(&body) && ends_epoch;
        if (!find_parts(from, body, gather->frames[rank].tail, ends_epoch))
            return tally_fail_frame(error, rank);
    }

    source *own = &merge->sources[world_size];
    *own = merge->sources[own_rank];
    own->is_local = true;
    if (own->declared_count != declared->count ||
        !find_parts(own, local->body, local->tail, ends_epoch))
        return tally_fail_frame(error, own_rank);
    if (!TALLY_RESERVE(merge->in_section, merge->in_section_capacity, merge->catalog.names.count))
        return tally_fail_memory(error);
    for (size_t i = 0; i < declared->count; i++)
        tally_catalog_link(&merge->catalog, merge->declared[own->first_declared + i],
                           declared->items[i]);
    return TALLY_OK;
}

bool tally_merge_has(const tally_merge *merge, tally_part part) {
    for (size_t i = 0; i < merge->source_count; i++)
        if (tally_cursor_left(&merge->sources[i].parts[part]))
            return true;
    return false;
}

static void take_fields(tally_heading *heading, tally_fields fields, int rank) {
    tally_fields *taken = &heading->fields;
    unsigned fresh = fields.given & ~taken->given;
    if (fresh & TALLY_FIELD_STEP) {
        taken->step = fields.step;
        heading->step_rank = rank;
    } else if (fields.given & TALLY_FIELD_STEP && fields.step != taken->step &&
               heading->dissenting_rank < 0) {
        heading->dissenting_rank = rank;
        heading->dissenting_step = fields.step;
    }
    if (fresh & TALLY_FIELD_EPOCH)
        taken->epoch = fields.epoch;
    if (fresh & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED) && !(taken->given & TALLY_FIELD_WALL_TIME))
        taken->wall_time = fields.wall_time;
    taken->given |= fresh;
}

/* Turns one rank's window into its results, for `across`. */
static bool add_rank_results(tally_shared_metric *metric) {
    for (size_t i = 0; i < metric->output_count; i++) {
        tally_output *output = &metric->outputs[i];
        tally_value result;
        if (!tally_window_result(&metric->merged, output->reducer, metric->options.norm_order,
                                 &result) ||
            !tally_window_add(output->ranks, result, tally_int(1)))
            return false;
    }
    tally_window_clear(&metric->merged);
    return true;
}

static tally_status add_finding(tally_merge *merge, tally_finding finding) {
    if (finding.oddity > TALLY_MET_INFINITY)
        return TALLY_FORMAT;
    if (!TALLY_RESERVE(merge->findings, merge->finding_capacity, merge->finding_count + 1))
        return TALLY_NO_MEMORY;
    merge->findings[merge->finding_count++] = finding;
    return TALLY_OK;
}

static tally_status merge_entries(tally_merge *merge, const source *from, tally_cursor *in) {
    uint64_t number;
    tally_oddity oddity;
    while (tally_get_entry(in, &number, &oddity)) {
        if (number >= merge->agreed_count) {
            if (number - merge->agreed_count >= from->declared_count)
                return TALLY_FORMAT;
            number = merge->declared[from->first_declared + number - merge->agreed_count];
        }
        if (oddity) {
            TALLY_TRY(add_finding(merge, (tally_finding){(uint32_t)number, from->rank, oddity}));
            continue;
        }
        tally_shared_metric *metric = &merge->catalog.metrics[number];
        if (metric->options.sync_dist == from->is_local)
            return TALLY_FORMAT;
        TALLY_TRY(tally_window_merge(&metric->merged, in));
        if (metric->options.across && !add_rank_results(metric))
            return TALLY_NO_MEMORY;
        if (!metric->in_section) {
            metric->in_section = true;
            merge->in_section[merge->in_section_count++] = (uint32_t)number;
        }
    }
    return in->failed ? TALLY_FORMAT : TALLY_OK;
}

/* A pair has one total. Its step windows feed it, and the epoch's row shows where it stands. */
static bool advance_total(tally_merge *merge, tally_shared_metric *metric,
                          const tally_output *output, tally_scope scope, tally_value *result) {
    tally_series_state *series = &merge->catalog.series.items[output->series[TALLY_SCOPE_STEP]];
    tally_window *total = tally_series_total(series);
    if (!total)
        return false;
    if (series->total_is_writers && series->total_is_local && !merge->is_writer)
        tally_window_clear(total);
    series->total_is_writers = false;
    bool is_counted = scope == TALLY_SCOPE_EPOCH && tally_is_pair(&metric->options) &&
                      !tally_window_is_empty(total);
    return (is_counted || tally_window_accumulate(total, &metric->merged)) &&
           tally_window_result(total, TALLY_SUM, 0, result);
}

static bool give_result(tally_merge *merge, tally_shared_metric *metric, const tally_output *output,
                        tally_scope scope) {
    tally_value result;
    bool is_total = output->reducer == TALLY_TOTAL;
    if (is_total) {
        if (!advance_total(merge, metric, output, scope, &result))
            return false;
    } else if (output->ranks) {
        if (!tally_window_result(output->ranks, metric->options.across, 0, &result))
            return false;
        tally_window_clear(output->ranks);
    } else if (!tally_window_result(&metric->merged, output->reducer, metric->options.norm_order,
                                    &result)) {
        return false;
    }
    if (output->reducer == TALLY_RATE)
        result = tally_float(tally_to_double(result) /
                             (scope == TALLY_SCOPE_STEP ? merge->spans.step : merge->spans.epoch));

    tally_series_set *series = &merge->catalog.series;
    tally_series_give(series, output->series[scope], result, is_total ? TALLY_POINT_TOTAL : 0);
    if (tally_is_pair(&metric->options))
        tally_series_give(series, output->series[TALLY_SCOPE_PLAIN], result, 0);
    return true;
}

tally_status tally_merge_section(tally_merge *merge, tally_part part, tally_heading *heading,
                                 tally_error *error) {
    *heading = (tally_heading){.dissenting_rank = -1};
    for (size_t i = 0; i < merge->source_count; i++) {
        source *from = &merge->sources[i];
        tally_cursor *in = &from->parts[part];
        if (!tally_cursor_left(in))
            continue;
        take_fields(heading, tally_get_fields(in), from->rank);
        tally_status status = merge_entries(merge, from, in);
        if (status == TALLY_NO_MEMORY)
            return tally_fail_memory(error);
        if (status != TALLY_OK)
            return tally_fail_frame(error, from->rank);
    }

    tally_scope scope = part == TALLY_PART_OPEN_EPOCH ? TALLY_SCOPE_EPOCH : TALLY_SCOPE_STEP;
    for (size_t i = 0; i < merge->in_section_count; i++) {
        tally_shared_metric *metric = &merge->catalog.metrics[merge->in_section[i]];
        for (size_t output = 0; output < metric->output_count; output++)
            if (!give_result(merge, metric, &metric->outputs[output], scope))
                return tally_fail_memory(error);
        if (scope == TALLY_SCOPE_EPOCH)
            tally_window_retire(&metric->merged, merge->in_section_count);
        tally_window_clear(&metric->merged);
        metric->in_section = false;
    }
    merge->in_section_count = 0;
    return TALLY_OK;
}
