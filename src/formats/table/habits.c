#include "formats/table/habits.h"

#include "formats/config/json.h"

static uint32_t column_named(const tally_records *records, const char *key) {
    return tally_names_find(&records->columns, key, strcspn(key, "="));
}

/* ---- Kinds of line ---- */

/* Whether the record in hand has the key, and any value that follows a "=" in it. */
static bool has_key(const tally_records *records, const char *key) {
    const tally_cell *cell = tally_cell_in(records, column_named(records, key));
    const char *value = strchr(key, '=');
    return cell && (!value || tally_text_is(cell->text, value + 1));
}

static tally_line_kind kind_of(const tally_habits *habits, const tally_records *records) {
    if (habits->tool && habits->tool->config_line && has_key(records, habits->tool->config_line))
        return TALLY_LINE_SETTINGS;
    if (!habits->tool || !habits->has_validation)
        return TALLY_LINE_TRAINING;
    const char *const *key = habits->tool->training;
    while (*key && !has_key(records, *key))
        key++;
    return *key ? TALLY_LINE_TRAINING : TALLY_LINE_VALIDATION;
}

static void mark_trained(tally_columns *columns, const tally_records *records) {
    for (size_t i = 0; i < records->count; i++)
        if (records->cells[i].column < columns->count)
            columns->all[records->cells[i].column].is_in_training = true;
}

/* ---- Which tool ---- */

static bool has_column(const tally_records *records, const char *key) {
    return key && column_named(records, key) != TALLY_NO_NAME;
}

/* People's own tables have such file names and keys too, and must be read as they stand. */
static bool is_by(const tally_tool *tool, const tally_records *records, const char *path) {
    if (tool->writes_only_jsonl && strcmp(records->lines->input.findings->format, "jsonl") != 0)
        return false;
    const char *const *key = tool->usual_keys;
    while (has_column(records, *key))
        key++;
    return (key > tool->usual_keys || has_column(records, tool->config_line)) &&
           (!*key || tally_is_log_of(tool, path));
}

const tally_tool *tally_tool_with_habits(const tally_records *records, const char *path) {
    for (const tally_tool *tool = tally_tools; tool < tally_tools + tally_tool_count; tool++)
        if (is_by(tool, records, path))
            return tool;
    return NULL;
}

tally_status tally_find_habits(tally_habits *habits, tally_columns *columns, tally_records *records,
                               const char *path, tally_error *error) {
    *habits = (tally_habits){.tool = tally_tool_with_habits(records, path)};
    habits->has_validation = habits->tool && *habits->tool->training &&
                             columns->with_role[TALLY_ROLE_STEP] != TALLY_NO_NAME;
    if (!habits->has_validation)
        return TALLY_OK;

    /* A validation may come before any training, so the names that both use are found first. */
    bool has_training = false;
    TALLY_TRY(records->rewind(records, error));
    do {
        TALLY_TRY(records->next(records, error));
        if (records->line && kind_of(habits, records) == TALLY_LINE_TRAINING) {
            mark_trained(columns, records);
            has_training = true;
        }
    } while (records->line);
    habits->has_validation = has_training;
    for (const char *const *key = habits->tool->training; has_training && *key; key++)
        if (strchr(*key, '=') && column_named(records, *key) < columns->count)
            columns->all[column_named(records, *key)].role = TALLY_ROLE_HABIT;
    return TALLY_OK;
}

/* ---- Tables of one metric ---- */

const char *tally_find_metric(const tally_names *columns, const char *path) {
    const char *file = basename(path), *ending = strrchr(file, '.');
    uint32_t named = tally_names_find(columns, file, ending ? (size_t)(ending - file) : 0);
    if (named != TALLY_NO_NAME)
        return columns->texts[named];
    for (size_t i = columns->count; i--;)
        if (strcmp(columns->texts[i], "step") != 0 && strcmp(columns->texts[i], "timestamp") != 0)
            return columns->texts[i];
    return NULL;
}

/* ---- Settings ---- */

/* What follows the tool's key for its config, or NULL. */
static const char *key_within(const char *name, const char *config_key) {
    size_t length = strlen(config_key);
    return strncmp(name, config_key, length) == 0 ? name + length : NULL;
}

static bool strip_key(char *key, const char *config_key) {
    const char *within = key_within(key, config_key);
    if (within)
        memmove(key, within, strlen(within) + 1);
    return within;
}

/* A cell is taken as JSON if it can be, and else as text. */
static tally_status list_cells(tally_setting_list *list, const tally_records *records,
                               tally_error *error) {
    for (const tally_cell *cell = records->cells; cell < records->cells + records->count; cell++) {
        const char *name = records->columns.texts[cell->column];
        tally_status status = tally_list_json(list, tally_text_from(name), cell->text, error);
        if (status == TALLY_FORMAT)
            status = tally_list_setting(list, tally_cursor_over(name, strlen(name)),
                                        (tally_setting){.kind = TALLY_SETTING_TEXT},
                                        tally_cursor_over(cell->text.at, cell->text.length), error);
        TALLY_TRY(status);
    }
    return TALLY_OK;
}

/* A line of JSONL is read again, since its cells have lost their types, lists and empty texts. */
static tally_status take_settings(tally_habits *habits, const tally_records *records,
                                  const char *config_key, tally_findings *findings,
                                  tally_error *error) {
    TALLY_SCOPED(tally_setting_list_free) tally_setting_list list = {0};
    tally_error cause;
    tally_status status =
        strcmp(findings->format, "jsonl") == 0
            ? tally_list_json(&list, (tally_text){0}, records->lines->text, &cause)
            : list_cells(&list, records, &cause);
    habits->pass.config_line = records->line;
    if (status == TALLY_FORMAT) {
        snprintf(habits->pass.config_refusal, sizeof habits->pass.config_refusal, "%.70s",
                 cause.message);
        return TALLY_OK;
    }
    if (status != TALLY_OK)
        return tally_fail_memory(error);
    tally_filter_settings(&list, strip_key, config_key);
    return tally_config_merge(&findings->config, list.settings, list.count, error);
}

tally_status tally_meet_line(tally_habits *habits, tally_columns *columns,
                             const tally_records *records, tally_findings *findings,
                             tally_line_kind *kind, tally_error *error) {
    *kind = kind_of(habits, records);
    if (*kind == TALLY_LINE_SETTINGS)
        return take_settings(habits, records, "", findings, error);
    if (*kind == TALLY_LINE_TRAINING && habits->has_validation)
        mark_trained(columns, records);
    const char *config_key = habits->tool ? habits->tool->config_key : NULL;
    if (!config_key)
        return TALLY_OK;
    for (; habits->known_columns < columns->count; habits->known_columns++)
        if (key_within(records->columns.texts[habits->known_columns], config_key))
            columns->all[habits->known_columns].role = TALLY_ROLE_HABIT;
    for (size_t i = 0; !habits->pass.config_line && i < records->count; i++)
        if (columns->all[records->cells[i].column].role == TALLY_ROLE_HABIT)
            TALLY_TRY(take_settings(habits, records, config_key, findings, error));
    return TALLY_OK;
}

/* ---- Steps ---- */

/* No log says how long an epoch is, so its last training line is taken for its end. The sums are
 * unsigned, since a count may be anything. */
static int64_t count_on(tally_habits_pass *pass, int64_t count, int64_t epoch, uint64_t line) {
    uint64_t offset = (uint64_t)pass->step - (uint64_t)pass->count;
    bool restarts = count < pass->count || (count == pass->count && count && pass->began_epoch);
    if (pass->has_trained && epoch > pass->epoch && restarts) {
        pass->epoch_steps = (uint64_t)pass->count + (count == 0);
        offset += pass->epoch_steps;
        tally_sight(&pass->restarts, line);
    } else if (pass->has_trained && epoch < pass->epoch) {
        uint64_t undone = ((uint64_t)pass->epoch - (uint64_t)epoch) * pass->epoch_steps;
        offset -= undone < offset ? undone : offset;
    }
    return (int64_t)(offset + (uint64_t)count);
}

int64_t tally_step_of_line(tally_habits *habits, const tally_columns *columns, tally_line_kind kind,
                           int64_t count, int64_t epoch, uint64_t line) {
    tally_habits_pass *pass = &habits->pass;
    bool is_sure = columns->all[columns->with_role[TALLY_ROLE_STEP]].claim.is_sure;
    if (kind == TALLY_LINE_VALIDATION) {
        /* MMEngine gives the true step where it trains by steps, and else the epoch. */
        if (is_sure && count >= pass->step)
            return count;
        tally_sight(&pass->moved, line);
        return pass->step;
    }
    pass->step = is_sure ? count : count_on(pass, count, epoch, line);
    pass->began_epoch = !pass->has_trained || epoch != pass->epoch;
    pass->has_trained = true;
    pass->epoch = epoch;
    pass->count = count;
    return pass->step;
}

void tally_report_habits(const tally_habits *habits, tally_findings *findings, const char *path) {
    const tally_habits_pass *pass = &habits->pass;
    tally_note_lines(findings, TALLY_NOTE_INFO, path, pass->restarts,
                     "the count starts again with the epoch, so the steps go on from the last "
                     "line of the epoch before");
    if (!habits->tool)
        return;
    const char *tool = habits->tool->name;
    tally_note_lines(findings, TALLY_NOTE_INFO, path, pass->moved,
                     "taken for %s's validation, and put at the training step before it", tool);
    tally_note_lines(findings, TALLY_NOTE_INFO, path, pass->renamed,
                     "taken for %s's validation, so a name that training has too starts with val/",
                     tool);
    tally_sightings config = {pass->config_line != 0, .first = pass->config_line};
    if (*pass->config_refusal)
        tally_note_lines(findings, TALLY_NOTE_TEXT, path, config, "left out %s's config: %s", tool,
                         pass->config_refusal);
    else
        tally_note_lines(findings, TALLY_NOTE_INFO, path, config, "%s's config is taken from here",
                         tool);
}
