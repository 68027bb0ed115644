/* Any bytes as the config beside a log, in YAML and then in JSON. The run must open regardless. */
#include <unistd.h>

#include "reading.h"

static void read_as(const char *name, const uint8_t *data, size_t size) {
    char path[4096];
    snprintf(path, sizeof path, "%s", fuzz_file(name, data, size));
    tally_reader *reader;
    size_t points = 0;
    require(tally_reader_open(fuzz_dir(), &reader, NULL) == TALLY_OK);
    require(count_points(reader, &points) && points == 1);
    tally_run_info info = {.size = sizeof info};
    tally_reader_info(reader, &info);
    require(info.note_count == 1 || !info.config_count);
    for (size_t i = 0; i < info.config_count; i++) {
        const tally_setting *setting = &info.config[i];
        require(tally_utf8_is_valid(setting->key, strlen(setting->key)));
        if (setting->kind == TALLY_SETTING_TEXT || setting->kind == TALLY_SETTING_JSON)
            require(tally_utf8_is_valid(setting->text, strlen(setting->text)));
    }
    tally_reader_free(reader);
    unlink(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char log[] = "step,loss\n0,1.5\n";
    fuzz_file("metrics.csv", (const uint8_t *)log, strlen(log));
    read_as("config.yaml", data, size);
    read_as("config.json", data, size);
    return 0;
}
