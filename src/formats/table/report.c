/* Telling what was left out of a table, and what was assumed about it. */
#include "formats/table/table.h"

static void note(const tally_table *table, const char *kind, tally_sightings sightings,
                 const char *message) {
    tally_note_lines(table->base.findings, kind, table->base.path, sightings, "%s", message);
}

static void report_column(const tally_table *table, uint32_t number) {
    tally_findings *findings = table->base.findings;
    const tally_column *column = &table->columns.all[number];
    const char *name = table->records->columns.texts[number];
    if (number == table->records->index_column && column->role == TALLY_ROLE_LEFT_OUT)
        tally_add_note(findings, TALLY_NOTE_INFO,
                       "%s: left out the first column, which has no name and is taken for an index",
                       table->base.path);
    else if (number == table->columns.doubtful_dates)
        tally_note_lines(findings, TALLY_NOTE_TEXT, table->base.path,
                         (tally_sightings){.count = 1, .first = column->doubtful_date},
                         "left out the column \"%.200s\", whose dates are ambiguous: the day or "
                         "the month may come first; write them as 2024-12-31",
                         name);
    else if (column->role == TALLY_ROLE_LEFT_OUT)
        tally_add_note(findings, TALLY_NOTE_TEXT,
                       "%s: left out the column \"%.200s\", which holds text such as \"%s\" (line "
                       "%" PRIu64 ")",
                       table->base.path, name, column->first_stray, column->strays.first);
    else if (column->role == TALLY_ROLE_SERIES && tally_is_beside_metric(table->records, number))
        tally_add_note(findings, TALLY_NOTE_TEXT,
                       "%s: left out the column \"%.200s\", since the table is that of \"%.200s\"; "
                       "name the file to read all of it",
                       table->base.path, name, table->records->metric);
    else
        tally_note_lines(findings, TALLY_NOTE_SKIPPED, table->base.path, column->strays,
                         "left out a cell of the column \"%.200s\", since \"%s\" is not %s", name,
                         column->first_stray,
                         column->role == TALLY_ROLE_TIME    ? "a time"
                         : column->role == TALLY_ROLE_EPOCH ? "an epoch"
                                                            : "a number");
}

static void report_losses(const tally_table *table) {
    const tally_table_pass *pass = &table->pass;
    note(table, TALLY_NOTE_CUT, table->records->faults.cut,
         "left out, being cut short or still being written");
    note(table, TALLY_NOTE_SKIPPED, pass->wordy, "left out, for holding no number");
    note(table, TALLY_NOTE_SKIPPED, pass->wordy_steps, "left out, for having text as its step");
    note(table, TALLY_NOTE_SKIPPED, pass->repeats,
         "a name comes twice, and its last value is kept");
    for (uint32_t i = 0; i < table->columns.count; i++)
        if (table->columns.all[i].strays.count)
            report_column(table, i);
}

/* Nothing tells such JSONL from a table by columns that has no step, or from several tables. */
static bool may_be_columns(const tally_table *table) {
    const tally_names *names = &table->records->columns;
    bool has_steps = tally_names_find(names, "step/0", strlen("step/0")) != TALLY_NO_NAME;
    bool may_be = (table->pass.lines == 1 || has_steps) && !table->columns.epoch_is_step &&
                  names->count > 1 && strcmp(table->base.findings->format, "jsonl") == 0;
    for (size_t i = 0; may_be && i < names->count; i++)
        may_be = strchr(names->texts[i], '/');
    return may_be;
}

static void report_roles(const tally_table *table) {
    const tally_columns *columns = &table->columns;
    char *const *names = table->records->columns.texts;
    uint32_t step = columns->with_role[TALLY_ROLE_STEP], name = columns->with_role[TALLY_ROLE_NAME];
    if (step == TALLY_NO_NAME && may_be_columns(table))
        tally_add_note(table->base.findings, TALLY_NOTE_INFO,
                       "%s has no step column, and a whole object is taken for one row, with names "
                       "such as \"%.200s\"; if that is a table, save it with an object for each "
                       "row (pandas: orient=\"records\")",
                       table->base.path, names[0]);
    else if (step == TALLY_NO_NAME)
        tally_add_note(
            table->base.findings, TALLY_NOTE_INFO, "%s has no step column, so %s", table->base.path,
            columns->epoch_is_step ? "the epoch is the step" : "its lines are numbered from 0");
    else if (!columns->all[step].claim.is_sure)
        tally_add_note(table->base.findings, TALLY_NOTE_INFO,
                       "%s: the column \"%.200s\" is taken as the step", table->base.path,
                       names[step]);
    if (name != TALLY_NO_NAME)
        tally_add_note(table->base.findings, TALLY_NOTE_INFO,
                       "%s: the column \"%.200s\" is taken to name the series of each value",
                       table->base.path, names[name]);
}

void tally_table_report(tally_source *source) {
    const tally_table *table = (tally_table *)source;
    table->records->report(table->records);
    report_losses(table);
    report_roles(table);
    tally_report_habits(&table->habits, source->findings, source->path);
    const tally_table_pass *pass = &table->pass;
    note(table, TALLY_NOTE_INFO, pass->stepless, "no step, so that of the line before is used");
    note(table, TALLY_NOTE_INFO, pass->blanks, "a null, a dash or Keras's NA gives no point");
    note(table, TALLY_NOTE_INFO, pass->missing_words, "a word such as NA is read as NaN");
    note(table, TALLY_NOTE_INFO, pass->percentages, "a percentage is read as a fraction of 1");
    note(table, TALLY_NOTE_INFO, pass->thousands,
         "a mark is taken to separate thousands, since other cells have another decimal mark");
    note(table, TALLY_NOTE_INFO, pass->assumed_points,
         "a point before three digits is taken as a decimal mark");
    note(table, TALLY_NOTE_INFO, pass->floored_epochs, "a fractional epoch is rounded down");
    note(table, TALLY_NOTE_INFO, pass->zoneless, "a time without a zone is taken as UTC");
}
