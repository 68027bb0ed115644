#include "runs/curves.h"

#include "arguments/patterns.h"
#include "runs/columns.h"
#include "runs/loading.h"
#include "runs/paths.h"
#include "runs/source.h"
#include "view/chart/parents.h"

/* A series of a run, or of the group that the run leads. */
typedef struct planned_line {
    size_t run;
    tally_curve_options options;
} planned_line;

typedef struct drawing {
    chart *figure;
    const plot_plan *plan;
    tally_board *board; /* The given runs, and then any parents. */
    size_t given_count;
    size_t *firsts; /* By given run, the first of its group. */
    tally_config_table configs;
    planned_line lines[MAX_LINES];
    size_t line_count;
} drawing;

static const tally_loaded_run *loaded(const drawing *self, size_t run) {
    return self->board->runs[run]->loader.loaded;
}

static bool has_series(const tally_loaded_run *run, const char *name) {
    return tally_store_summary(&run->live, tally_loaded_series(run, name)) != NULL;
}

static bool is_needed(const void *context, const char *name) {
    const drawing *self = context;
    const char *against = self->figure->curves.axis.series;
    return matches(self->plan->pattern, name) || (against && strcmp(against, name) == 0);
}

static void read_run(drawing *self, const char *path, const char *label) {
    tally_error error;
    tally_status status = tally_board_read(self->board, path, label, &error);
    if (status == TALLY_OK)
        tell_loaded_notes(loaded(self, self->board->run_count - 1));
    else
        leave_out_run(path, &self->plan->operands, status, &error);
}

/* The board grows meanwhile, so the parents' parents are found too. */
static void read_parents(drawing *self) {
    for (size_t run = 0; run < self->board->run_count; run++) {
        const tally_board_run *child = self->board->runs[run];
        const char *id = loaded(self, run)->parent_id;
        if (!*id || tally_board_parent(self->board, child))
            continue;
        char *path = tally_find_run_beside(child->path, id);
        if (path)
            read_run(self, path, basename(path));
        else
            notify("the parent of %s, run %s, is not beside it; add its PATH", child->path, id);
        free(path);
    }
}

static void group_runs(drawing *self) {
    const char *key = self->figure->mean_over;
    self->firsts = allocate(self->given_count, sizeof *self->firsts);
    self->configs.run_count = self->given_count;
    for (size_t run = 0; run < self->given_count; run++) {
        const tally_config *config = &loaded(self, run)->config;
        self->firsts[run] = run;
        if (key)
            require_memory(tally_config_table_add(&self->configs, config->settings, config->count));
    }
    if (key) {
        require_setting("--mean-over", key, &self->configs);
        tally_group_runs(&self->configs, key, self->firsts);
    }
}

static void plan_line(drawing *self, size_t run, tally_curve_options options) {
    for (const planned_line *line = self->lines; line < self->lines + self->line_count; line++)
        if (line->run == run && line->options.end_step == options.end_step &&
            strcmp(line->options.name, options.name) == 0)
            return;
    if (self->line_count == MAX_LINES)
        fail("a chart holds %d lines at most; choose fewer runs or series, or use steptally report",
             MAX_LINES);
    self->lines[self->line_count++] = (planned_line){run, options};
}

/* False if none of the run's series matches. */
static bool plan_run(drawing *self, size_t run, size_t leader, tally_curve_options options) {
    const tally_loaded_run *series = loaded(self, run);
    bool found = false;
    for (size_t index = 0; index < series->names.count; index++) {
        options.name = series->names.texts[index];
        if (matches(self->plan->pattern, options.name) && has_series(series, options.name)) {
            plan_line(self, leader, options);
            found = true;
        }
    }
    return found;
}

/* A parent that was given itself is drawn whole. */
static void plan_parents(drawing *self, size_t run) {
    tally_board_run *entry = self->board->runs[run];
    tally_curve_options options = self->figure->curves;
    for (int depth = 0;
         depth < TALLY_MOST_ANCESTORS && tally_go_to_parent(self->board, &entry, &options) &&
         entry->id >= self->given_count;
         depth++)
        plan_run(self, entry->id, entry->id, options);
}

/* The board has kept only the attachments that match, so the others' names are read anew. */
static void require_match(const drawing *self, strings *names) {
    const strings patterns = {(char **)&self->plan->pattern, 1, 0};
    selection chosen = {.patterns = &patterns};
    for (size_t run = 0; run < self->given_count; run++) {
        source opened = source_open(self->board->runs[run]->path);
        opened.notes_told = SIZE_MAX; /* The board has told them. */
        tally_reader_list_attachments(opened.reader, TALLY_ALL_ATTACHMENTS);
        tally_overview_free(
            source_overview(&opened, (tally_overview_options){.choice = choice_of(&chosen)}));
        strings_add_names(names, &opened.attached);
        source_close(&opened);
    }
    strings_sort(names);
    require_matches(&patterns, names);
}

static void plan_lines(drawing *self) {
    const char *pattern = self->plan->pattern, *against = self->figure->curves.axis.series;
    strings names = {0}, lacking = {0};
    for (size_t run = 0; run < self->given_count; run++) {
        const char *path = self->board->runs[run]->path, *lacked = NULL;
        const tally_loaded_run *series = loaded(self, run);
        strings_make_room(&names, series->names.count);
        for (size_t index = 0; index < series->names.count; index++) {
            const char *name = series->names.texts[index];
            if (has_series(series, name) || !is_needed(self, name))
                strings_add(&names, name);
        }
        if (against && !has_series(series, against))
            lacked = against;
        else if (!plan_run(self, run, self->firsts[run], self->figure->curves))
            lacked = pattern;
        if (self->plan->with_parents)
            plan_parents(self, run);
        if (lacked) {
            char *message = formatted("%s has no series \"%s\"", path, lacked);
            strings_add(&lacking, message);
            free(message);
        }
    }
    strings_sort(&names);
    if (against && !strings_contain(&names, against))
        fail("--against: %s", explain_no_match(against, &names));
    if (!self->line_count && tally_is_run(pattern))
        fail("%s is a run; after the runs, plot takes the NAME of a series", pattern);
    if (!self->line_count)
        require_match(self, &names);
    for (size_t index = 0; index < lacking.count; index++)
        notify("%s", lacking.items[index]);
    if (!self->line_count)
        fail("no run has both \"%s\" and \"%s\"", pattern, against ? against : "step");
    strings_free(&names);
    strings_free(&lacking);
}

/* The runs of a line, in `members`, which has room for all. */
static size_t members_of(const drawing *self, const planned_line *line,
                         const tally_loaded_run **members) {
    size_t count = 0;
    for (size_t run = line->run; run < self->board->run_count; run++)
        if ((run < self->given_count ? self->firsts[run] : run) == line->run &&
            has_series(loaded(self, run), line->options.name))
            members[count++] = loaded(self, run);
    return count;
}

static void settle_range(drawing *self, const tally_loaded_run **members) {
    tally_range range = {INFINITY, -INFINITY};
    tally_error error;
    for (const planned_line *line = self->lines; line < self->lines + self->line_count; line++)
        for (size_t count = members_of(self, line, members); count--;)
            require_ok(tally_curve_extent(members[count], &line->options, &range, &error), &error);
    tally_x_axis x = self->figure->curves.axis;
    if (range.from > range.to && self->plan->range)
        fail("\"%s\" has no points in the steps %s", self->figure->title, self->plan->range);
    if (range.from > range.to)
        fail("--against: no point of \"%s\" has %s%s", self->figure->title,
             x.series ? "an earlier or equal step of " : "a wall time", x.series ? x.series : "");
    chart_set_range(self->figure, range);
}

/* A label says only what tells the lines apart. */
static char *label_of(const drawing *self, const planned_line *line, size_t count,
                      bool one_series) {
    tally_buffer label = {0};
    const char *key = self->figure->mean_over;
    if (key && (count > 1 || tally_config_find(&loaded(self, line->run)->config, key)))
        tally_put_group_label(&label, &self->configs, key, line->run);
    if (!label.length && count > 1)
        tally_put_text(&label, one_series ? "mean" : "");
    else if (!label.length && (one_series || self->board->run_count > 1))
        tally_put_text(&label, self->board->runs[line->run]->name);
    if (line->run >= self->given_count)
        tally_put_text(&label, " (parent)");
    if (!one_series)
        tally_put_format(&label, "%s%s", label.length ? ": " : "", line->options.name);
    return text_of(&label);
}

static void add_lines(drawing *self) {
    chart *figure = self->figure;
    bool one_series = true;
    for (size_t index = 1; index < self->line_count; index++)
        one_series &= strcmp(self->lines[index].options.name, self->lines[0].options.name) == 0;
    figure->title = one_series ? self->lines[0].options.name : self->plan->pattern;
    const tally_loaded_run **members =
        (const tally_loaded_run **)allocate(self->board->run_count, sizeof(tally_loaded_run *));
    settle_range(self, members);
    for (planned_line *line = self->lines; line < self->lines + self->line_count; line++) {
        size_t count = members_of(self, line, members);
        char *label = label_of(self, line, count, one_series);
        line->options.range = figure->curves.range;
        if (figure->mean_over)
            chart_add_mean(figure, label, members, count, line->options);
        else
            chart_add_run(figure, label, members[0], line->options);
    }
    free((void *)members);
}

static bool matches_only_attachments(const drawing *self) {
    bool found = false;
    for (size_t run = 0; run < self->given_count; run++) {
        const tally_loaded_run *all = loaded(self, run);
        for (size_t index = 0; index < all->attachment_names.count; index++)
            found |= matches(self->plan->pattern, all->attachment_names.texts[index]);
        for (size_t index = 0; index < all->names.count; index++)
            if (has_series(all, all->names.texts[index]) &&
                matches(self->plan->pattern, all->names.texts[index]))
                return false;
    }
    return found;
}

bool fill_chart(chart *figure, const plot_plan *plan, const strings *paths,
                const tally_board **board) {
    static drawing self; /* The chart borrows its names. */
    self.figure = figure;
    self.plan = plan;
    self.board = start_board((tally_choice){is_needed, &self});
    figure->curves.has_start = true;
    figure->curves.start_step = plan->first_step;
    figure->curves.has_end = plan->last_step < INT64_MAX;
    figure->curves.end_step = plan->last_step + figure->curves.has_end;
    strings labels = label_runs(paths->items, paths->count);
    for (size_t run = 0; run < paths->count; run++)
        read_run(&self, paths->items[run], labels.items[run]);
    strings_free(&labels);
    self.given_count = self.board->run_count;
    require_some_run(self.given_count);
    *board = self.board;
    if (matches_only_attachments(&self))
        return false;
    if (plan->with_parents)
        read_parents(&self);
    group_runs(&self);
    plan_lines(&self);
    add_lines(&self);
    return true;
}
