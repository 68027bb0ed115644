#include <stdlib.h>

#include "base/json.h"
#include "chart/chart.h"
#include "commands/commands.h"
#include "messages/glyphs.h"
#include "runs/config.h"
#include "runs/overview.h"
#include "terminal/table.h"
#include "text/phrases.h"

enum { SHAPE_BUCKETS = 256, TOTAL_BUCKETS = 1 << 18, NARROWEST_SPARKLINE = 8, EVENTS_SHOWN = 5 };

/* Prints a fact of the heading, on a new line if this one is full. */
static void print_fact(style look, const char *before, const char *fact) {
    if (terminal_column() + 3 + shown_width(before) + shown_width(fact) > terminal_width())
        end_line();
    else
        print(FAINT, " · ");
    print(look, "%s%s", before, fact);
}

static void print_heading(const source *run, const tally_run_info *info, const overview *seen) {
    print_within(BOLD, run->path, terminal_width());
    if (info->state)
        print_fact(state_style(info->state), "", tally_run_state_name(info->state));
    print_fact(PLAIN, "", format_title(info->format));
    if (seen->row_count)
        print_fact(PLAIN, "step ", grouped(seen->last_step).text);
    if (seen->last_epoch)
        print_fact(PLAIN, "epoch ", grouped(seen->last_epoch).text);
    if (seen->last_time > seen->first_time)
        print_fact(PLAIN, "", duration(seen->last_time - seen->first_time).text);
    if (*age(info->update_time).text)
        print_fact(PLAIN, "updated ", age(info->update_time).text);
    end_line();
}

/* As many settings to a line as fit; in a file or a pipe, one. */
static void print_config(const tally_run_info *info) {
    enum { GAP = 3 };
    int width = terminal_width();
    end_line();
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    for (size_t index = 0; index < info->config_count; index++) {
        tally_setting shown = shown_setting(&info->config[index], &space);
        const char *key = shown.key;
        char *value = setting_text(&shown);
        int needed = GAP + shown_width(key) + 1 + shown_width(value);
        if (index && (width == UNLIMITED || terminal_column() + needed > width))
            end_line();
        else if (index)
            print_spaces(GAP);
        print_within(FAINT, key, terminal_column() ? width : width * 2 / 3);
        print(FAINT, "=");
        print_within(PLAIN, value, width - terminal_column());
        free(value);
    }
    end_line();
}

static void add_mark(table *grid, style look, mark point) {
    table_add_value(grid, look, &point.value);
    table_add(grid, FAINT, "@%s", grouped(point.step).text);
}

static void print_series(const overview *seen) {
    table grid = {0};
    table_add_column(&grid, "series", COLUMN_SHRINKS);
    table_add_column(&grid, "count", COLUMN_RIGHT | COLUMN_WANTED);
    static const char *const TITLES[] = {"last", "min", "max"};
    for (size_t index = 0; index < COUNT_OF(TITLES); index++) {
        table_add_column(&grid, TITLES[index], COLUMN_RIGHT);
        /* The last value's step goes first, since it is mostly the one in the heading. */
        table_add_column(&grid, "", COLUMN_JOINED | (index ? COLUMN_WANTED : COLUMN_OPTIONAL));
    }
    table_add_column(&grid, "", 0);
    for (size_t index = 0; index < seen->series_count; index++) {
        const series_overview *series = &seen->series[index];
        table_add(&grid, PLAIN, "%s", series->name);
        table_add(&grid, PLAIN, "%s", grouped(series->count).text);
        add_mark(&grid, BOLD, series->last);
        add_mark(&grid, PLAIN, series->least);
        add_mark(&grid, PLAIN, series->greatest);
        table_add(&grid, PLAIN, "%s", "");
    }
    int room = terminal_width() - table_width(&grid) - 2;
    room = room < NARROWEST_SPARKLINE ? NARROWEST_SPARKLINE : room;
    tally_buffer line = {0};
    for (size_t index = 0; index < seen->series_count; index++) {
        const series_overview *series = &seen->series[index];
        tally_buffer_clear(&line);
        add_sparkline(&line, &series->shape, room < WIDEST_SPARKLINE ? room : WIDEST_SPARKLINE);
        table_set(&grid, index, grid.column_count - 1,
                  series->nonfinite_count ? BAD : line_style(0), text_of(&line));
    }
    tally_buffer_free(&line);
    table_print(&grid);
}

static void print_events(const overview *seen) {
    size_t first = overview_first_event(seen, EVENTS_SHOWN);
    end_line();
    if (first)
        print(FAINT, "%s before these\n", counted((int64_t)first, "event").text);
    for (size_t index = first; index < seen->event_count; index++) {
        const tally_event *event = overview_event(seen, index);
        print_within(DOUBTFUL, event->kind, 16);
        print(FAINT, " @%s  ", grouped(event->step).text);
        print_wrapped(PLAIN, event->message);
    }
}

static void print_overview(const source *run, const overview *seen) {
    tally_run_info info = source_info(run);
    print_heading(run, &info, seen);
    if (info.config_count)
        print_config(&info);
    end_line();
    if (seen->series_count)
        print_series(seen);
    else
        print(PLAIN, "No values have been logged.\n");
    if (seen->event_count)
        print_events(seen);
}

static void print_json(const source *run, const overview *seen) {
    tally_run_info info = source_info(run);
    json document = {0};
    json_open(&document, NULL, '{');
    json_add_run(&document, run, seen);
    json_open(&document, "config", '{');
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    for (size_t index = 0; index < info.config_count; index++) {
        tally_setting shown = shown_setting(&info.config[index], &space);
        tally_json_put_setting(json_item(&document, shown.key), &shown);
    }
    json_close(&document, '}');
    json_open(&document, "series", '[');
    for (size_t index = 0; index < seen->series_count; index++) {
        json_open(&document, NULL, '{');
        json_add_series(&document, &seen->series[index]);
        json_close(&document, '}');
    }
    json_close(&document, ']');
    json_close(&document, '}');
    json_print(&document);
}

static int show(const arguments *given) {
    bool as_json = option_is_set(given, "json");
    const strings *patterns = option_values(given, "metric");
    source run = source_open(given->operands.items[0]);
    overview *seen = overview_read(&run, (overview_options){.patterns = patterns,
                                                            .buckets = as_json ? 0 : SHAPE_BUCKETS,
                                                            .total_buckets = TOTAL_BUCKETS});
    source_require_matches(&run, patterns);
    if (as_json)
        print_json(&run, seen);
    else
        print_overview(&run, seen);
    overview_free(seen);
    source_close(&run);
    return EXIT_CLEAN;
}

const command SHOW_COMMAND = {
    .name = "show",
    .operands = "PATH",
    .summary = "Show a run's config and a line for each series",
    .details = "A line has the count, the last, least and greatest value, each @ its step,\n"
               "and a sparkline, in which ! marks a NaN or an infinity.\n",
    .examples = "  steptally show runs/digits\n"
                "  steptally show lightning_logs/version_0 -m 'val*'\n",
    .options = {{"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"json", 0, NULL, "Print JSON"}},
    .run = show};
