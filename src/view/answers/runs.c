/* The answers about runs as a whole. */
#include "base/attachments.h"
#include "view/answers/routes.h"
#include "view/check/check.h"
#include "view/runs/overview.h"

static void add_ids(tally_request *request) {
    tally_json_open(&request->document, "runs", '[');
    for (size_t index = 0; index < request->run_count; index++)
        tally_json_int(&request->document, NULL, (int64_t)request->runs[index]->id);
    tally_json_close(&request->document, ']');
}

static void add_parent(tally_json *document, const tally_loaded_run *run,
                       const tally_board_run *parent) {
    if (!*run->parent_id) {
        tally_json_literal(document, "parent", NULL);
        return;
    }
    tally_json_open(document, "parent", '{');
    tally_json_string(document, "run_id", run->parent_id);
    tally_json_string(document, "path", parent ? parent->name : NULL);
    tally_json_int(document, "step", run->parent_step);
    tally_json_optional(document, "id", parent, tally_int(parent ? (int64_t)parent->id : 0));
    tally_json_close(document, '}');
}

static void add_run(tally_request *request, tally_board_run *entry, tally_run_standing standing) {
    tally_json *document = &request->document;
    const tally_board_run *parent = tally_board_parent(request->board, entry);
    TALLY_LOOK_AT(&entry->loader, run);
    tally_json_int(document, "id", (int64_t)entry->id);
    tally_json_string(document, "name", entry->name);
    tally_json_int(document, "version", standing.version);
    tally_json_bool(document, "loading", standing.loading);
    tally_run_info info = {.format = run->format,
                           .run_id = *run->run_id ? run->run_id : NULL,
                           .state = run->state,
                           .start_time = run->start_time,
                           .update_time = run->update_time};
    tally_json_add_status(document, &info, &run->extent);
    tally_json_string(document, "error", run->failure);
    tally_json_bool(document, "damaged", run->is_damaged);
    tally_json_optional(document, "epoch", run->extent.row_count,
                        tally_int(run->extent.last_epoch));
    tally_json_int(document, "superseded", run->superseded_count);
    tally_json_int(document, "events", (int64_t)run->events.count);
    add_parent(document, run, parent);
}

/* The versions are taken first, so that what changes meanwhile is told again next time. */
static void add_versions(tally_json *document, tally_board *board, double since) {
    pthread_mutex_lock(&board->lock);
    tally_json_int(document, "version", board->version);
    tally_json_int(document, "names_version", board->names_version);
    tally_json_int(document, "settings_version", board->settings_version);
    tally_json_open(document, "gone", '[');
    for (size_t id = 0; id < board->run_count; id++)
        if (board->runs[id]->standing.gone && (double)board->runs[id]->standing.version > since)
            tally_json_int(document, NULL, (int64_t)id);
    tally_json_close(document, ']');
    pthread_mutex_unlock(&board->lock);
}

tally_status tally_answer_runs(tally_request *request, tally_error *error) {
    tally_json *document = &request->document;
    double since = 0;
    TALLY_TRY(tally_request_number(request, "since", 0, 0x1p53, &since, error));
    add_versions(document, request->board, since);
    TALLY_TRY(tally_request_runs(request, error));
    tally_json_string(document, "root", request->board->shared.root);
    int64_t loading = 0;
    tally_json_open(document, "runs", '[');
    for (size_t index = 0; index < request->run_count; index++) {
        tally_run_standing standing = tally_board_standing(request->board, request->runs[index]);
        loading += standing.loading;
        if ((double)standing.version > since) {
            tally_json_open(document, NULL, '{');
            add_run(request, request->runs[index], standing);
            tally_json_close(document, '}');
        }
    }
    tally_json_close(document, ']');
    tally_json_int(document, "loading", loading);
    return TALLY_OK;
}

/* ---- Names ---- */

static bool add_name(tally_names *names, const char *name) {
    return tally_names_add(names, name, strlen(name)) != TALLY_NO_NAME;
}

/* An attachment's name has its kind after it, as one more byte. */
static bool gather_names(tally_loader *loader, tally_names *series, tally_names *attachments) {
    TALLY_LOOK_AT(loader, run);
    bool fits = true;
    for (size_t number = 0; number < run->names.count; number++)
        if (tally_store_summary(&run->live, number) ||
            tally_store_summary(&run->superseded, number))
            fits &= add_name(series, run->names.texts[number]);
    TALLY_SCOPED(tally_buffer_free) tally_buffer name = {0};
    for (size_t number = 0; number < run->attachment_names.count; number++) {
        const tally_attachment_list *list = &run->listings[number];
        if (!list->count)
            continue;
        tally_buffer_clear(&name);
        tally_put_text(&name, run->attachment_names.texts[number]);
        tally_put_u8(&name, (uint8_t)list->items[list->count - 1].attachment.kind);
        fits &= tally_buffer_text(&name) && add_name(attachments, (const char *)name.data);
    }
    return fits;
}

tally_status tally_answer_names(tally_request *request, tally_error *error) {
    tally_json *document = &request->document;
    TALLY_TRY(tally_request_runs(request, error));
    TALLY_SCOPED(tally_names_free) tally_names series = {0};
    TALLY_SCOPED(tally_names_free) tally_names attachments = {0};
    for (size_t index = 0; index < request->run_count; index++)
        if (!gather_names(&request->runs[index]->loader, &series, &attachments))
            return tally_fail_memory(error);
    tally_order_names(&series);
    tally_order_names(&attachments);
    tally_json_open(document, "series", '[');
    for (size_t index = 0; index < series.count; index++)
        tally_json_string(document, NULL, series.texts[index]);
    tally_json_close(document, ']');
    tally_json_open(document, "attachments", '[');
    for (size_t index = 0; index < attachments.count; index++) {
        char *kind = strchr(attachments.texts[index], 0) - 1;
        const char *word = tally_attachment_word((uint8_t)*kind);
        *kind = '\0';
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "name", attachments.texts[index]);
        tally_json_string(document, "kind", word);
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
    return TALLY_OK;
}

/* ---- The table ---- */

tally_status tally_answer_settings(tally_request *request, tally_error *error) {
    tally_json *document = &request->document;
    TALLY_SCOPED(tally_config_table_free) tally_config_table configs = {0};
    TALLY_TRY(tally_request_runs(request, error));
    TALLY_TRY(tally_request_configs(request, &configs, error));
    add_ids(request);
    tally_json_open(document, "settings", '[');
    for (size_t index = 0; index < configs.count; index++) {
        const tally_config_line *line = &configs.lines[index];
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "key", line->key);
        tally_json_bool(document, "differs", line->differs);
        tally_json_open(document, "values", '[');
        for (size_t run = 0; run < (line->differs ? configs.run_count : 1); run++)
            tally_json_string(document, NULL, line->texts[run]);
        tally_json_close(document, ']');
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
    return TALLY_OK;
}

static void add_values(tally_json *document, tally_loader *loader, const char *name) {
    TALLY_LOOK_AT(loader, run);
    const tally_series_summary *summary =
        tally_store_summary(&run->live, tally_loaded_series(run, name));
    if (!summary) {
        tally_json_literal(document, NULL, NULL);
        return;
    }
    tally_json_open(document, NULL, '{');
    tally_json_add_summary(document, summary);
    tally_json_close(document, '}');
}

tally_status tally_answer_values(tally_request *request, tally_error *error) {
    tally_json *document = &request->document;
    TALLY_TRY(tally_request_runs(request, error));
    add_ids(request);
    tally_json_open(document, "series", '[');
    for (size_t at = 0; at < request->parameter_count; at++) {
        const tally_parameter *given = &request->parameters[at];
        if (strcmp(given->key, "name") != 0)
            continue;
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "name", given->value);
        tally_json_open(document, "values", '[');
        for (size_t index = 0; index < request->run_count; index++)
            add_values(document, &request->runs[index]->loader, given->value);
        tally_json_close(document, ']');
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
    return TALLY_OK;
}

/* ---- One run ---- */

static void add_notes_and_events(tally_json *document, tally_loader *loader) {
    TALLY_LOOK_AT(loader, run);
    const char *notes = (const char *)run->notes.data;
    tally_json_open(document, "notes", '[');
    for (size_t at = 0; at < run->notes.length; at += strlen(notes + at) + 1)
        tally_json_string(document, NULL, notes + at);
    tally_json_close(document, ']');
    tally_json_add_events(document, "latest_events", &run->events);
}

tally_status tally_answer_run(tally_request *request, tally_error *error) {
    tally_json *document = &request->document;
    TALLY_SCOPED(tally_config_table_free) tally_config_table configs = {0};
    TALLY_TRY(tally_request_run(request, error));
    TALLY_TRY(tally_request_configs(request, &configs, error));
    tally_board_run *run = request->runs[0];
    add_run(request, run, tally_board_standing(request->board, run));
    tally_json_string(document, "path", run->path);
    add_notes_and_events(document, &run->loader);
    tally_json_open(document, "config", '[');
    for (size_t index = 0; index < configs.count; index++) {
        tally_json_open(document, NULL, '{');
        tally_json_string(document, "key", configs.lines[index].key);
        tally_json_string(document, "value", configs.lines[index].texts[0]);
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
    return TALLY_OK;
}

tally_status tally_answer_findings(tally_request *request, tally_error *error) {
    TALLY_TRY(tally_request_run(request, error));
    const tally_board_run *run = request->runs[0];
    tally_reader *reader;
    TALLY_TRY(tally_loader_open(&run->loader, &reader, error));
    tally_checkup checkup = {.choice = request->board->shared.choice};
    tally_status status = tally_check_run(reader, run->path, &checkup, error);
    if (status == TALLY_OK)
        tally_json_add_problems(&request->document, &checkup.problems);
    tally_problems_free(&checkup.problems);
    tally_reader_free(reader);
    return status;
}
