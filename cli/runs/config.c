#include "runs/config.h"

#include <stdlib.h>
#include <string.h>

#include "base/config.h"
#include "base/json.h"
#include "text/phrases.h"
#include "text/text.h"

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
                              allocate(configs->run_count, sizeof(char *)), false};
    }
    return line;
}

void config_table_add(config_table *configs, const tally_run_info *info) {
    size_t run = configs->runs_added++, sorted = configs->count;
    RESERVE(configs->lines, configs->capacity, sorted + info->config_count + 1);
    for (size_t index = 0; index < info->config_count; index++) {
        const tally_setting *setting = &info->config[index];
        config_line *line = line_of(configs, sorted, setting->key);
        line->texts[run] = setting_text(setting);
        line->jsons[run] = setting_json(setting);
    }
    qsort(configs->lines, configs->count, sizeof *configs->lines, by_key);
    /* By their texts, since MLflow keeps even a number as text. */
    for (config_line *line = configs->lines; line < configs->lines + configs->count; line++)
        line->differs |=
            !line->texts[0] || !line->texts[run] || strcmp(line->texts[0], line->texts[run]) != 0;
}
