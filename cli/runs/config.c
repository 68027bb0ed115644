#include "runs/config.h"

#include <stdlib.h>
#include <string.h>

#include "base/config.h"
#include "base/json.h"
#include "base/secrets.h"
#include "text/phrases.h"
#include "text/text.h"

tally_setting shown_setting(const tally_setting *setting, tally_buffer *space) {
    tally_setting shown;
    allocated(tally_mask_setting(setting, space, &shown) ? space : NULL);
    return shown;
}

static char *setting_json(const tally_setting *setting) {
    tally_buffer literal = {0};
    tally_json_put_setting(&literal, setting);
    return text_of(&literal);
}

char *setting_text(const tally_setting *setting) {
    if (tally_setting_has_text(setting))
        return duplicate(*setting->text ? setting->text : "\"\"");
    return setting->kind == TALLY_SETTING_NUMBER ? duplicate(exact(setting->number).text)
                                                 : setting_json(setting);
}

static int by_key(const void *left, const void *right) {
    return compare_names(((const config_line *)left)->key, ((const config_line *)right)->key);
}

/* The first `sorted` lines are those of the earlier runs. */
static config_line *line_of(config_table *configs, size_t sorted, const char *key) {
    config_line *line =
        bsearch(&(config_line){.key = (char *)key}, configs->lines, sorted, sizeof *line, by_key);
    if (!line) {
        line = &configs->lines[configs->count++];
        *line = (config_line){duplicate(key), allocate(configs->run_count, sizeof(char *)),
                              allocate(configs->run_count, sizeof(char *)), NULL, false};
    }
    return line;
}

void config_table_add(config_table *configs, const tally_run_info *info) {
    size_t run = configs->runs_added++, sorted = configs->count;
    RESERVE(configs->lines, configs->capacity, sorted + info->config_count + 1);
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    for (size_t index = 0; index < info->config_count; index++) {
        tally_setting shown = shown_setting(&info->config[index], &space);
        config_line *line = line_of(configs, sorted, shown.key);
        line->texts[run] = setting_text(&shown);
        line->jsons[run] = setting_json(&shown);
        /* By their texts, since MLflow keeps even a number as text. */
        TALLY_FREED char *text = setting_text(&info->config[index]);
        line->first = line->first ? line->first : duplicate(text);
        line->differs |= strcmp(line->first, text) != 0;
    }
    qsort(configs->lines, configs->count, sizeof *configs->lines, by_key);
    for (config_line *line = configs->lines; line < configs->lines + configs->count; line++)
        line->differs |= !line->texts[0] || !line->texts[run];
}
