#include "view/runs/settings.h"

#include "base/array.h"
#include "base/config.h"
#include "base/event.h"
#include "base/fnv.h"
#include "base/json.h"
#include "base/secrets.h"
#include "view/runs/choice.h"
#include "view/text/phrases.h"

static char *setting_json(const tally_setting *setting) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer literal = {0};
    tally_json_put_setting(&literal, setting);
    const char *text = tally_buffer_text(&literal);
    return text ? strdup(text) : NULL;
}

char *tally_setting_text(const tally_setting *setting) {
    if (tally_setting_has_text(setting))
        return strdup(*setting->text ? setting->text : "\"\"");
    return setting->kind == TALLY_SETTING_NUMBER ? strdup(tally_exact(setting->number).text)
                                                 : setting_json(setting);
}

tally_event *tally_shown_event(const tally_event *event) {
    if (strcmp(event->kind, "config") != 0)
        return tally_event_copy(event);
    TALLY_SCOPED(tally_buffer_free) tally_buffer texts = {0};
    tally_put_masked_change(&texts, event->message);
    tally_put_u8(&texts, 0);
    size_t name = texts.length;
    if (event->name)
        tally_put_masked_key(&texts, event->name, strchr(event->name, 0));
    tally_event masked = *event;
    masked.message = tally_buffer_text(&texts);
    if (!masked.message)
        return NULL;
    masked.name = event->name ? masked.message + name : NULL;
    return tally_event_copy(&masked);
}

static int by_key(const void *left, const void *right) {
    return tally_compare_names(((const tally_config_line *)left)->key,
                               ((const tally_config_line *)right)->key);
}

/* The first `sorted` lines are those of the earlier runs. NULL if memory is short. */
static tally_config_line *line_of(tally_config_table *configs, size_t sorted, const char *key) {
    tally_config_line *line = bsearch(&(tally_config_line){.key = (char *)key}, configs->lines,
                                      sorted, sizeof *line, by_key);
    if (line)
        return line;
    size_t runs = configs->run_count;
    line = &configs->lines[configs->count++];
    *line = (tally_config_line){strdup(key), (char **)calloc(runs, sizeof(char *)),
                                (char **)calloc(runs, sizeof(char *)),
                                calloc(runs, sizeof(uint64_t)), false};
    return line->key && line->texts && line->jsons && line->checksums ? line : NULL;
}

/* Never the 0 of a missing setting. */
static uint64_t checksum_of(const char *text) {
    uint64_t checksum = tally_fnv1a(text);
    return checksum ? checksum : 1;
}

static bool add_setting(tally_config_table *configs, size_t sorted, const tally_setting *setting) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    tally_setting shown;
    tally_config_line *line =
        tally_mask_setting(setting, &space, &shown) ? line_of(configs, sorted, shown.key) : NULL;
    /* By their texts, since MLflow keeps even a number as text. */
    char *text = line ? tally_setting_text(setting) : NULL;
    if (!text)
        return false;
    size_t run = configs->runs_added;
    line->checksums[run] ^= checksum_of(text); /* Two keys may look the same without secrets. */
    free(text);
    free(line->texts[run]);
    free(line->jsons[run]);
    line->texts[run] = tally_setting_text(&shown);
    line->jsons[run] = setting_json(&shown);
    return line->texts[run] && line->jsons[run];
}

bool tally_config_table_add(tally_config_table *configs, const tally_setting *settings,
                            size_t count) {
    size_t sorted = configs->count;
    if (!TALLY_RESERVE(configs->lines, configs->capacity, sorted + count + 1))
        return false;
    for (size_t index = 0; index < count; index++)
        if (!add_setting(configs, sorted, &settings[index]))
            return false;
    if (configs->count > sorted)
        qsort(configs->lines, configs->count, sizeof *configs->lines, by_key);
    for (tally_config_line *line = configs->lines; line < configs->lines + configs->count; line++)
        line->differs |= !tally_same_setting(line, 0, configs->runs_added);
    configs->runs_added++;
    return true;
}

static void free_texts(char **texts, size_t count) {
    for (size_t run = 0; texts && run < count; run++)
        free(texts[run]);
    free((void *)texts);
}

void tally_config_table_free(tally_config_table *configs) {
    for (size_t index = 0; index < configs->count; index++) {
        tally_config_line *line = &configs->lines[index];
        free(line->key);
        free_texts(line->texts, configs->run_count);
        free_texts(line->jsons, configs->run_count);
        free(line->checksums);
    }
    free(configs->lines);
}
