#include "view/board/loaded_run.h"

#include <math.h>

#include "base/array.h"

enum { KEPT_EVENTS = 1000 };

tally_loaded_run *tally_loaded_run_new(tally_spool *spool) {
    tally_loaded_run *run = calloc(1, sizeof *run);
    if (run) {
        run->live.spool = run->superseded.spool = spool;
        run->extent = TALLY_NO_EXTENT;
        run->events.limit = KEPT_EVENTS;
        run->start_time = NAN;
    }
    return run;
}

void tally_loaded_run_free(tally_loaded_run *run) {
    if (!run)
        return;
    tally_names_free(&run->names);
    tally_store_free(&run->live);
    tally_store_free(&run->superseded);
    tally_latest_events_free(&run->events);
    tally_names_free(&run->attachment_names);
    for (size_t index = 0; index < run->listing_count; index++)
        free(run->listings[index].items);
    free(run->listings);
    tally_config_free(&run->config);
    tally_buffer_free(&run->notes);
    free(run->failure);
    free(run);
}

bool tally_load_attachment(tally_loaded_run *run, const tally_row *row,
                           const tally_attachment *listed) {
    if (!TALLY_EXTEND(run->listings, run->listing_count, run->listing_capacity,
                      run->attachment_names.count + 1, 0))
        return false;
    uint32_t number = tally_names_add(&run->attachment_names, listed->name, strlen(listed->name));
    tally_attachment_list *list = number == TALLY_NO_NAME ? NULL : &run->listings[number];
    if (!list || !TALLY_RESERVE(list->items, list->capacity, list->count + 1))
        return false;
    list->items[list->count] = (tally_listed_attachment){*listed, row->step, row->wall_time};
    list->items[list->count++].attachment.name = run->attachment_names.texts[number];
    return true;
}

const tally_attachment_list *tally_loaded_attachments(const tally_loaded_run *run,
                                                      const char *name) {
    uint32_t number = tally_names_find(&run->attachment_names, name, strlen(name));
    return number != TALLY_NO_NAME && run->listings[number].count ? &run->listings[number] : NULL;
}

bool tally_load_names(tally_loaded_run *run, const tally_names *names) {
    for (size_t number = run->names.count; number < names->count; number++)
        if (tally_names_add(&run->names, names->texts[number], strlen(names->texts[number])) ==
            TALLY_NO_NAME)
            return false;
    return true;
}

static bool has_config(const tally_loaded_run *run, const tally_run_info *info) {
    bool same = run->config.count == info->config_count;
    for (size_t index = 0; same && index < info->config_count; index++)
        same = strcmp(run->config.settings[index].key, info->config[index].key) == 0 &&
               tally_setting_equal(&run->config.settings[index], &info->config[index]);
    return same;
}

static bool keep_notes(tally_loaded_run *run, const tally_run_info *info, unsigned *news) {
    tally_buffer notes = {0};
    run->is_damaged = false;
    for (size_t index = 0; index < info->note_count; index++) {
        tally_put_bytes(&notes, info->notes[index].message, strlen(info->notes[index].message) + 1);
        run->is_damaged |= strcmp(info->notes[index].kind, "damage") == 0;
    }
    if (notes.failed) {
        tally_buffer_free(&notes);
        return false;
    }
    if (notes.length != run->notes.length)
        *news |= TALLY_NEW_CONTENT;
    tally_buffer_free(&run->notes);
    run->notes = notes;
    return true;
}

tally_status tally_load_info(tally_loaded_run *run, const tally_run_info *info, unsigned *news,
                             tally_error *error) {
    if (run->state != info->state || run->update_time != info->update_time)
        *news |= TALLY_NEW_CONTENT;
    run->format = info->format;
    snprintf(run->run_id, sizeof run->run_id, "%s", info->run_id ? info->run_id : "");
    snprintf(run->parent_id, sizeof run->parent_id, "%s", info->parent_id ? info->parent_id : "");
    run->parent_step = info->parent_step;
    run->state = info->state;
    run->start_time = info->start_time;
    run->update_time = info->update_time;
    if (!keep_notes(run, info, news))
        return tally_fail_memory(error);
    if (has_config(run, info))
        return TALLY_OK;
    *news |= TALLY_NEW_CONTENT | TALLY_NEW_SETTINGS;
    tally_config_free(&run->config);
    return tally_config_merge(&run->config, info->config, info->config_count, error);
}
