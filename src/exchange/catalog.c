#include "exchange/catalog.h"

#include <stdlib.h>

#include "base/array.h"
#include "reduce/table.h"

void tally_catalog_free(tally_catalog *catalog) {
    for (size_t number = 0; number < catalog->names.count; number++) {
        tally_shared_metric *metric = &catalog->metrics[number];
        for (size_t i = 0; i < metric->output_count; i += metric->ending_count)
            tally_across_free(metric->outputs[i].ranks);
        free(metric->outputs);
        free(metric->label);
        tally_options_free(&metric->options);
        tally_window_free(&metric->combined);
    }
    free(catalog->metrics);
    tally_names_free(&catalog->names);
    tally_series_free(&catalog->series);
}

static tally_status claim_series(tally_catalog *catalog, uint32_t owner, tally_output *output,
                                 tally_period period, tally_error *error) {
    const tally_shared_metric *metric = &catalog->metrics[owner];
    tally_series_name name;
    tally_name_series(metric->name, &metric->options, output->measure.name, period, &name);
    tally_add_ending(&metric->options, output->ending, period, &name);
    if (name.length > TALLY_MAX_SERIES_BYTES || catalog->series.names.count >= TALLY_MAX_SERIES)
        return tally_fail(error, TALLY_SYNC,
                          "\"%.200s\" of rank %d goes past the limits on the run's series; log "
                          "fewer names",
                          metric->name, metric->declared_by);
    uint32_t number = tally_series_enter(&catalog->series, name.text, name.length);
    if (number == TALLY_NO_NAME)
        return tally_fail_memory(error);

    tally_series_state *series = &catalog->series.items[number];
    if (series->owner != TALLY_NO_OWNER && series->owner != owner) {
        const tally_shared_metric *other = &catalog->metrics[series->owner];
        return tally_fail(error, TALLY_SYNC,
                          "\"%.200s\" on rank %d and \"%.200s\" on rank %d both give the series "
                          "\"%.200s\"; rename one of them",
                          other->name, other->declared_by, metric->name, metric->declared_by,
                          name.text);
    }
    series->owner = owner;
    series->plain = period == TALLY_PERIOD_PLAIN && tally_is_pair(&metric->options);
    series->logger = metric->options.logger && !series->plain;
    series->prog_bar = false;
    series->total_is_local = !metric->options.sync_dist;
    output->series[period] = number;
    return TALLY_OK;
}

static tally_status add_outputs(tally_catalog *catalog, uint32_t number, tally_error *error) {
    tally_shared_metric *metric = &catalog->metrics[number];
    size_t measure_count = 0;
    TALLY_EACH_MEASURE(measure, &metric->options)
        measure_count++;
    tally_endings endings = tally_endings_of(&metric->options, catalog->world_size);
    metric->ending_count = endings.count;
    metric->outputs = calloc(measure_count * endings.count, sizeof *metric->outputs);
    if (!metric->outputs)
        return tally_fail_memory(error);
    TALLY_EACH_MEASURE(measure, &metric->options) {
        tally_output next = {.measure = measure, .ending = endings.first};
        if (metric->options.across &&
            !(next.ranks = tally_across_new(metric->options.across, catalog->world_size)))
            return tally_fail_memory(error);
        for (; next.ending < endings.first + endings.count; next.ending++) {
            tally_output *output = &metric->outputs[metric->output_count++];
            *output = next;
            for (tally_period period = 0; period < TALLY_PERIOD_COUNT; period++)
                TALLY_TRY(claim_series(catalog, number, output, period, error));
        }
    }
    return TALLY_OK;
}

tally_status tally_catalog_enter(tally_catalog *catalog, const tally_declaration *declaration,
                                 int rank, uint32_t *number, tally_error *error) {
    size_t count = catalog->names.count;
    if (count >= TALLY_MAX_METRICS && tally_names_find(&catalog->names, declaration->name,
                                                       strlen(declaration->name)) == TALLY_NO_NAME)
        return tally_fail(error, TALLY_SYNC,
                          "the ranks have logged over %d names in all; log fewer",
                          TALLY_MAX_METRICS);
    if (!TALLY_RESERVE(catalog->metrics, catalog->capacity, count + 1))
        return tally_fail_memory(error);
    *number = tally_names_add(&catalog->names, declaration->name, strlen(declaration->name));
    if (*number == TALLY_NO_NAME)
        return tally_fail_memory(error);

    tally_shared_metric *metric = &catalog->metrics[*number];
    if (*number < count) {
        tally_option_text first, second;
        if (!tally_options_differ(&metric->options, &declaration->options, &first, &second))
            return TALLY_OK;
        return tally_fail(error, TALLY_SYNC,
                          "\"%.200s\" is logged with %s on rank %d and with %s on rank %d; give it "
                          "the same options on all ranks",
                          metric->name, first.text, metric->declared_by, second.text, rank);
    }
    *metric = (tally_shared_metric){.declared_by = rank, .name = catalog->names.texts[*number]};
    if (!tally_options_copy(&metric->options, &declaration->options))
        return tally_fail_memory(error);
    tally_window_init(&metric->combined, tally_own_reducers(&metric->options));
    if (declaration->label && !(metric->label = strdup(declaration->label)))
        return tally_fail_memory(error);
    catalog->has_local_total |= metric->options.reduce & TALLY_TOTAL && !metric->options.sync_dist;
    return add_outputs(catalog, *number, error);
}

void tally_catalog_link(tally_catalog *catalog, uint32_t number, tally_metric *local) {
    tally_shared_metric *metric = &catalog->metrics[number];
    metric->local = local;
    local->reference = number;
    tally_series_state *series = catalog->series.items;
    for (size_t i = 0; i < metric->output_count; i++)
        for (tally_period period = 0; period < TALLY_PERIOD_COUNT; period++)
            series[metric->outputs[i].series[period]].prog_bar = local->options.prog_bar;
}
