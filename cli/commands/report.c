#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments/patterns.h"
#include "commands/commands.h"
#include "files/output.h"
#include "runs/source.h"
#include "text/json.h"
#include "view/overview.h"
#include "view/page.h"
#include "view/phrases.h"
#include "view/settings.h"

/* The runs share DATA_BYTES equally, and each is thinned until it fits its share. */
enum { DATA_BYTES = 9000000, MOST_BUCKETS = 4096, FEWEST_BUCKETS = 32, TOTAL_BUCKETS = 1 << 19 };
enum { THINNED_DIGITS = 5, SMALL_BUCKET_BYTES = 20 };

typedef struct report_data {
    const strings *patterns;
    tally_json document;
    tally_config_table configs;
    strings names;
} report_data;

/* Enough digits to show the shape also of a series that varies little around a large value. */
static int digits_for(const tally_series_overview *series) {
    double low = tally_to_double(series->summary.least.value),
           high = tally_to_double(series->summary.greatest.value);
    double lost = floor(log10(fmax(fabs(low), fabs(high)) / (high - low)));
    return THINNED_DIGITS + (lost > 0 && isfinite(lost) ? (int)fmin(lost, 12) : 0);
}

/* A count keeps all of its digits, and so does a value that rounding could make infinite. */
static tally_phrase number_text(double number, int digits) {
    bool is_count = number == floor(number) && fabs(number) < 1e15;
    return tally_rounded(number, is_count || fabs(number) > 1e308 ? 17 : digits);
}

/* A bucket is [step] with no finite value, [step, value] with one, and else [step, least, step,
 * greatest, mean]. Each step is given as its distance from the one before. */
static void add_bucket(tally_buffer *target, const tally_bucket *part, int digits,
                       double *previous) {
    double step = (double)(part->count ? part->low.step : part->nonfinite_step);
    tally_put_format(target, "[%.0f", step - *previous);
    *previous = step;
    if (part->count == 1) {
        tally_put_format(target, ",%s", number_text(part->low.value, digits + 3).text);
    } else if (part->count) {
        tally_put_format(target, ",%s,%.0f,%s,%s", number_text(part->low.value, digits).text,
                         (double)part->high.step - step, number_text(part->high.value, digits).text,
                         number_text(tally_bucket_mean(part), digits).text);
        *previous = (double)part->high.step;
    }
    tally_put_text(target, "]");
}

static void add_series(tally_json *document, const tally_series_overview *series) {
    const tally_thinning *shape = &series->shape;
    int digits = digits_for(series);
    double previous = 0;
    tally_json_open(document, NULL, '{');
    tally_json_add_series(document, series);
    tally_json_int(document, "first_step", series->first_step);
    tally_json_open(document, "buckets", '[');
    for (size_t index = 0; index < shape->count; index++)
        add_bucket(tally_json_item(document, NULL), &shape->buckets[index], digits, &previous);
    tally_json_close(document, ']');
    tally_json_open(document, "marks", '[');
    for (size_t index = 0; index < shape->count; index++)
        if (shape->buckets[index].has_nonfinite)
            tally_json_int(document, NULL, shape->buckets[index].nonfinite_step);
    tally_json_close(document, ']');
    tally_json_close(document, '}');
}

static size_t count_buckets(const tally_overview *seen) {
    size_t count = 0;
    for (size_t index = 0; index < seen->series_count; index++)
        count += seen->series[index].shape.count;
    return count;
}

/* False if no series can be thinned further. */
static bool thin_further(tally_overview *seen) {
    size_t most = 0;
    for (size_t index = 0; index < seen->series_count; index++)
        if (seen->series[index].shape.count > most)
            most = seen->series[index].shape.count;
    if (most <= FEWEST_BUCKETS)
        return false;
    for (size_t index = 0; index < seen->series_count; index++)
        tally_thinning_limit(&seen->series[index].shape, most * 3 / 4);
    return true;
}

/* Stops, and gives false, as soon as the list has taken more than `share` bytes. */
static bool list_series(tally_json *list, const tally_overview *seen, size_t share) {
    tally_buffer_clear(&list->text);
    list->needs_comma = false;
    tally_json_open(list, NULL, '[');
    for (size_t index = 0; index < seen->series_count && list->text.length <= share; index++)
        add_series(list, &seen->series[index]);
    tally_json_close(list, ']');
    return list->text.length <= share;
}

static void add_all_series(tally_json *document, tally_overview *seen, size_t share) {
    /* What is unlikely to fit is not worth writing out first. */
    while (count_buckets(seen) * SMALL_BUCKET_BYTES > share && thin_further(seen)) {
    }
    tally_json list = {0};
    while (!list_series(&list, seen, share))
        if (!thin_further(seen))
            share = SIZE_MAX;
    tally_json_literal(document, "series", text_of(&list.text));
    tally_buffer_free(&list.text);
}

static void add_run(report_data *data, const char *path, const char *label, size_t share) {
    source run = source_open(path);
    tally_overview *seen = source_overview(
        &run, (tally_overview_options){.choice = choice_of(&(selection){data->patterns, NULL}),
                                       .buckets = MOST_BUCKETS,
                                       .total_buckets = TOTAL_BUCKETS,
                                       .shape_by_step = true});
    tally_run_info info = source_info(&run);
    tally_json_open(&data->document, NULL, '{');
    tally_json_string(&data->document, "label", label);
    tally_json_string(&data->document, "source", format_title(info.format));
    tally_json_string(&data->document, "duration",
                      seen->last_time > seen->first_time
                          ? tally_duration(seen->last_time - seen->first_time).text
                          : NULL);
    tally_json_add_run(&data->document, path, &info, seen);
    add_all_series(&data->document, seen, share);
    tally_json_close(&data->document, '}');
    require_memory(tally_config_table_add(&data->configs, info.config, info.config_count));
    source_add_names(&run, &data->names);
    tally_overview_free(seen);
    source_close(&run);
}

static void add_configs(tally_json *document, const tally_config_table *configs) {
    tally_json_open(document, "config", '[');
    for (size_t index = 0; index < configs->count; index++) {
        const tally_config_line *line = &configs->lines[index];
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "key", line->key);
        tally_json_literal(document, "differs", line->differs ? "true" : "false");
        tally_json_open(document, "values", '[');
        for (size_t run = 0; run < (line->differs ? configs->run_count : 1); run++)
            tally_json_string(document, NULL, line->texts[run]);
        tally_json_close(document, ']');
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
}

static int report(const arguments *given) {
    const strings *paths = &given->operands;
    const char *output = option_text(given, "output");
    bool force = option_is_set(given, "force");
    if (!output && isatty(STDOUT_FILENO))
        fail("report writes a page; name its file, as in -o report.html");
    check_output(output, force, paths);

    static report_data data;
    data.patterns = option_values(given, "metric");
    data.configs.run_count = paths->count;
    strings labels = label_runs(paths->items, paths->count);
    tally_json_open(&data.document, NULL, '{');
    tally_json_string(&data.document, "title", option_text(given, "title"));
    tally_json_string(&data.document, "version", tally_version());
    tally_json_open(&data.document, "runs", '[');
    for (size_t index = 0; index < paths->count; index++)
        add_run(&data, paths->items[index], labels.items[index], DATA_BYTES / paths->count);
    tally_json_close(&data.document, ']');
    add_configs(&data.document, &data.configs);
    tally_json_close(&data.document, '}');
    strings_sort(&data.names);
    require_matches(data.patterns, &data.names);

    tally_buffer page = {0};
    tally_buffer finished = {0};
    tally_json_finish(&data.document, &finished);
    char *document = text_of(&finished);
    tally_put_page(&page, document);
    write_output(output, force, &page);
    tally_buffer_free(&page);
    free(document);
    strings_free(&labels);
    return EXIT_CLEAN;
}

const command REPORT_COMMAND = {
    .name = "report",
    .operands = "PATH...",
    .summary = "Write one self-contained page of charts",
    .details = "The page has hover, zoom, smoothing, a filter and the config's differences, and\n"
               "needs no server and no network.\n",
    .examples = "  steptally report runs/* -o report.html\n",
    .options = {{"output", 'o', "FILE", "Write the page here"},
                {"force", 0, NULL, "Replace FILE if it exists"},
                {"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"title", 0, "TEXT", "The page's heading"}},
    .run = report};
