/* An update of the config: a record of what is new, and an event for each value that changes.
 *
 * The event waits for the next row, flush or end, because a load or a rewind before then moves
 * its step. Meanwhile it is a change record, which is repeated after each digest. An opening
 * takes over the changes that follow the last digest and the last "config" event. */
#include "base/json.h"
#include "base/number.h"
#include "runlog/settings.h"
#include "runlog/writer_state.h"

const tally_config *tally_writer_config(const tally_writer *writer) {
    return &writer->replay.digest.config;
}

static void describe_value(tally_buffer *text, const tally_setting *setting) {
    enum { SHOWN_BYTES = 200 };
    if (setting->kind == TALLY_SETTING_NULL || setting->kind == TALLY_SETTING_BOOL) {
        tally_json_put_setting(text, setting);
    } else if (setting->kind == TALLY_SETTING_NUMBER) {
        tally_put_value_text(text, setting->number);
    } else {
        int length = (int)strnlen(setting->text, SHOWN_BYTES);
        while (length && (setting->text[length] & 0xC0) == 0x80)
            length--;
        const char *quote = setting->kind == TALLY_SETTING_TEXT ? "\"" : "";
        tally_put_format(text, "%s%.*s%s%s", quote, length, setting->text,
                         setting->text[length] ? "..." : "", quote);
    }
}

/* Such as `lr changed from 0.1 to 0.01`. `after` is NULL if the setting is gone. */
static void describe_change(tally_buffer *text, const tally_setting *before,
                            const tally_setting *after) {
    tally_put_format(text, after ? "%s changed from " : "%s was replaced; it was ", before->key);
    describe_value(text, before);
    if (after) {
        tally_put_text(text, " to ");
        describe_value(text, after);
    }
}

static void add_change_events(tally_writer *writer, const tally_config *before,
                              const tally_config *after, int64_t step) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer text = {0};
    for (size_t i = 0; i < before->count; i++) {
        const tally_setting *old = &before->settings[i];
        const tally_setting *now = tally_config_find(after, old->key);
        if (now && tally_setting_equal(old, now))
            continue;
        tally_buffer_clear(&text);
        describe_change(&text, old, now);
        const char *message = tally_buffer_text(&text);
        tally_writer_hold_change(writer, old->key, message ? message : old->key, step);
    }
}

/* Records those of the settings in `after` that are new or changed. */
static bool add_difference(tally_writer *writer, const tally_config *before,
                           const tally_config *after, bool is_first) {
    tally_setting *changes = malloc(after->count * sizeof *changes);
    if (!changes)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < after->count; i++) {
        const tally_setting *old = tally_config_find(before, after->settings[i].key);
        if (!old || !tally_setting_equal(old, &after->settings[i]))
            changes[count++] = after->settings[i];
    }
    bool added = true;
    if (count) {
        size_t start = tally_record_begin(&writer->gathered);
        tally_put_f64(&writer->gathered, tally_writer_time(writer));
        tally_put_settings(&writer->gathered, changes, count);
        writer->digest_size += is_first ? writer->gathered.length - start : 0;
        added = tally_record_end_twice(&writer->gathered, start, TALLY_RECORD_CONFIG);
    }
    free(changes);
    return added;
}

/* Copies the settings that the update may change, so that a small one costs little. */
static bool copy_affected(const tally_config *config, const tally_config *update,
                          tally_config *copy) {
    if (tally_config_may_lose_keys(config, update->settings, update->count))
        return tally_config_merge(copy, config->settings, config->count, NULL) == TALLY_OK;
    tally_setting *affected = malloc(update->count * sizeof *affected);
    if (!affected)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < update->count; i++) {
        const tally_setting *old = tally_config_find(config, update->settings[i].key);
        if (old)
            affected[count++] = *old;
    }
    tally_status status = tally_config_merge(copy, affected, count, NULL);
    free(affected);
    return status == TALLY_OK;
}

void tally_writer_add_config(tally_writer *writer, const tally_setting *settings, size_t count,
                             int64_t step) {
    if (!count)
        return;
    tally_config *config = &writer->replay.digest.config, update = {0}, before = {0};
    /* The update is settled within itself first, so that only a recorded key replaces another. */
    if (tally_config_merge(&update, settings, count, NULL) == TALLY_OK &&
        copy_affected(config, &update, &before) &&
        add_difference(writer, &before, &update, !config->count) &&
        tally_config_merge(config, update.settings, update.count, NULL) == TALLY_OK)
        add_change_events(writer, &before, config, step);
    else
        tally_writer_report_missing(writer, "settings are");
    tally_config_free(&before);
    tally_config_free(&update);
}
