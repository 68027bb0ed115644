#include <stdlib.h>

#include "arguments/patterns.h"
#include "base/attachments.h"
#include "base/json.h"
#include "base/secrets.h"
#include "chart/sparkline.h"
#include "commands/commands.h"
#include "messages/glyphs.h"
#include "runs/source.h"
#include "runs/titles.h"
#include "terminal/table.h"
#include "text/attachments.h"
#include "text/json.h"
#include "view/chart/parents.h"
#include "view/runs/overview.h"
#include "view/runs/settings.h"
#include "view/text/phrases.h"

enum { SHAPE_BUCKETS = 256, TOTAL_BUCKETS = 1 << 18, NARROWEST_SPARKLINE = 8, EVENTS_SHOWN = 5 };
enum { NARROWEST_DESCRIPTION = 24 };

/* Prints a fact of the heading, on a new line if this one is full. */
static void print_fact(style look, const char *before, const char *fact) {
    if (terminal_column() + 3 + shown_width(before) + shown_width(fact) > terminal_width())
        end_line();
    else
        print(FAINT, " · ");
    print(look, "%s%s", before, fact);
}

static void print_heading(const source *run, const tally_run_info *info,
                          const tally_overview *seen) {
    print_within(BOLD, run->path, terminal_width());
    if (info->state)
        print_fact(state_style(info->state), "", tally_run_state_name(info->state));
    print_fact(PLAIN, "", format_title(info->format));
    if (seen->extent.row_count)
        print_fact(PLAIN, "step ", tally_grouped(seen->extent.last_step).text);
    if (seen->extent.last_epoch)
        print_fact(PLAIN, "epoch ", tally_grouped(seen->extent.last_epoch).text);
    if (seen->extent.last_time > seen->extent.first_time)
        print_fact(PLAIN, "",
                   tally_duration(seen->extent.last_time - seen->extent.first_time).text);
    if (*tally_age(info->update_time).text)
        print_fact(PLAIN, "updated ", tally_age(info->update_time).text);
    end_line();
}

static void print_parent(const source *run, const tally_run_info *info) {
    char *path = tally_find_run_beside(run->path, info->parent_id);
    char *text = formatted("parent %s, left at step %s", path ? path : info->parent_id,
                           tally_grouped(info->parent_step).text);
    print_wrapped(PLAIN, text);
    free(text);
    free(path);
}

static void json_add_parent(tally_json *document, const source *run, const tally_run_info *info) {
    if (!info->parent_id) {
        tally_json_literal(document, "parent", NULL);
        return;
    }
    char *path = tally_find_run_beside(run->path, info->parent_id);
    tally_json_open(document, "parent", '{');
    tally_json_string(document, "run_id", info->parent_id);
    tally_json_string(document, "path", path);
    tally_json_int(document, "step", info->parent_step);
    tally_json_close(document, '}');
    free(path);
}

/* As many settings to a line as fit; in a file or a pipe, one. */
static void print_config(const tally_run_info *info) {
    enum { GAP = 3 };
    int width = terminal_width();
    end_line();
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    for (size_t index = 0; index < info->config_count; index++) {
        tally_setting shown;
        require_memory(tally_mask_setting(&info->config[index], &space, &shown));
        const char *key = shown.key;
        char *value = allocated(tally_setting_text(&shown));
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

static void add_point(table *grid, style look, tally_value_at point) {
    table_add_value(grid, look, &point.value);
    table_add(grid, FAINT, "@%s", tally_grouped(point.step).text);
}

static void print_series(const tally_overview *seen) {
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
        const tally_series_overview *series = &seen->series[index];
        table_add(&grid, PLAIN, "%s", series->name);
        table_add(&grid, PLAIN, "%s", tally_grouped(series->summary.count).text);
        add_point(&grid, BOLD, series->summary.last);
        add_point(&grid, PLAIN, series->summary.least);
        add_point(&grid, PLAIN, series->summary.greatest);
        table_add(&grid, PLAIN, "%s", "");
    }
    int room = terminal_width() - table_width(&grid) - 2;
    room = room < NARROWEST_SPARKLINE ? NARROWEST_SPARKLINE : room;
    tally_buffer line = {0};
    for (size_t index = 0; index < seen->series_count; index++) {
        const tally_series_overview *series = &seen->series[index];
        tally_buffer_clear(&line);
        add_sparkline(&line, &series->shape, room < WIDEST_SPARKLINE ? room : WIDEST_SPARKLINE);
        table_set(&grid, index, grid.column_count - 1,
                  series->summary.nonfinite_count ? BAD : line_style(0), text_of(&line));
    }
    tally_buffer_free(&line);
    table_print(&grid);
}

static void print_attachments(const source *run, const tally_overview *seen) {
    table grid = {0};
    table_add_column(&grid, "name", COLUMN_SHRINKS);
    table_add_column(&grid, "kind", 0);
    table_add_column(&grid, "count", COLUMN_RIGHT | COLUMN_WANTED);
    table_add_column(&grid, "last", COLUMN_WANTED);
    table_add_column(&grid, "", COLUMN_OPTIONAL);
    for (size_t index = 0; index < seen->attachment_count; index++) {
        const tally_attachment_overview *all = &seen->attachments[index];
        table_add(&grid, PLAIN, "%s", all->last.name);
        table_add(&grid, FAINT, "%s", tally_attachment_word(all->last.kind));
        table_add(&grid, PLAIN, "%s", tally_grouped(all->count).text);
        table_add(&grid, FAINT, "@%s", tally_grouped(all->last_step).text);
        table_add(&grid, PLAIN, "%s", "");
    }
    int room = terminal_width() - table_width(&grid) - 2;
    room = room < NARROWEST_DESCRIPTION ? NARROWEST_DESCRIPTION : room;
    for (size_t index = 0; index < seen->attachment_count; index++) {
        char *description = describe_attachment(run->reader, seen->attachments[index].last, room);
        table_set(&grid, index, grid.column_count - 1, PLAIN, description);
        free(description);
    }
    if (seen->series_count)
        end_line();
    table_print(&grid);
}

static void json_add_attachments(tally_json *document, const source *run,
                                 const tally_overview *seen) {
    tally_json_open(document, "attachments", '[');
    for (size_t index = 0; index < seen->attachment_count; index++) {
        const tally_attachment_overview *all = &seen->attachments[index];
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "name", all->last.name);
        tally_json_string(document, "kind", tally_attachment_word(all->last.kind));
        tally_json_int(document, "count", all->count);
        tally_json_open(document, "last", '{');
        tally_json_int(document, "step", all->last_step);
        json_add_attachment(document, run->reader, all->last);
        tally_json_close(document, '}');
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
}

static void print_events(const tally_overview *seen) {
    size_t first = tally_first_of_latest(&seen->events, EVENTS_SHOWN);
    end_line();
    if (first)
        print(FAINT, "%s before these\n", tally_counted((int64_t)first, "event").text);
    for (size_t index = first; index < seen->events.count; index++) {
        const tally_event *event = tally_kept_event(&seen->events, index);
        print_within(DOUBTFUL, event->kind, 16);
        print(FAINT, " @%s  ", tally_grouped(event->step).text);
        print_wrapped(PLAIN, event->message);
    }
}

static void print_overview(const source *run, const tally_overview *seen) {
    tally_run_info info = source_info(run);
    print_heading(run, &info, seen);
    if (info.parent_id)
        print_parent(run, &info);
    if (info.config_count)
        print_config(&info);
    end_line();
    if (seen->series_count)
        print_series(seen);
    if (seen->attachment_count)
        print_attachments(run, seen);
    else if (!seen->series_count)
        print(PLAIN, "No values have been logged.\n");
    if (seen->events.count)
        print_events(seen);
}

static void print_json(const source *run, const tally_overview *seen) {
    tally_run_info info = source_info(run);
    tally_json document = {0};
    tally_json_open(&document, NULL, '{');
    tally_json_add_run(&document, run->path, &info, seen);
    json_add_parent(&document, run, &info);
    tally_json_open(&document, "config", '{');
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    for (size_t index = 0; index < info.config_count; index++) {
        tally_setting shown;
        require_memory(tally_mask_setting(&info.config[index], &space, &shown));
        tally_json_put_setting(tally_json_item(&document, shown.key), &shown);
    }
    tally_json_close(&document, '}');
    tally_json_open(&document, "series", '[');
    for (size_t index = 0; index < seen->series_count; index++) {
        tally_json_open(&document, NULL, '{');
        tally_json_add_series(&document, &seen->series[index]);
        tally_json_close(&document, '}');
    }
    tally_json_close(&document, ']');
    json_add_attachments(&document, run, seen);
    tally_json_close(&document, '}');
    json_print(&document);
}

static int show(const arguments *given) {
    bool as_json = option_is_set(given, "json");
    const strings *patterns = option_values(given, "metric");
    source run = source_open(given->operands.items[0]);
    tally_reader_list_attachments(run.reader, TALLY_ALL_ATTACHMENTS);
    tally_overview *seen = source_overview(
        &run, (tally_overview_options){.choice = choice_of(&(selection){patterns, NULL}),
                                       .buckets = as_json ? 0 : SHAPE_BUCKETS,
                                       .total_buckets = TOTAL_BUCKETS});
    source_require_matches(&run, patterns);
    if (as_json)
        print_json(&run, seen);
    else
        print_overview(&run, seen);
    tally_overview_free(seen);
    source_close(&run);
    return EXIT_CLEAN;
}

const command SHOW_COMMAND = {
    .name = "show",
    .operands = "PATH",
    .summary = "Show a run's config and a line for each series",
    .details = "A line has the count, the last, least and greatest value, each @ its step,\n"
               "and a sparkline, in which ! marks a NaN or an infinity. Histograms, texts,\n"
               "tables and images follow, each with its last in brief.\n",
    .examples = "  steptally show runs/digits\n"
                "  steptally show lightning_logs/version_0 -m 'val*'\n",
    .options = {{"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"json", 0, NULL, "Print JSON"}},
    .run = show};
