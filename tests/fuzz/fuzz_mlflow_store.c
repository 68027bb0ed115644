/* Any bytes as a run in MLflow's file store. Form feeds part its files. */
#include <sys/stat.h>

#include "reading.h"

static void make_folder(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", fuzz_dir(), name);
    mkdir(path, 0777);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const files[] = {"metrics/a", "metrics/b", "metrics/epoch", "meta.yaml",
                                        "params/p"};
    make_folder("metrics");
    make_folder("params");
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        const uint8_t *end = memchr(data, '\f', size);
        size_t length = end ? (size_t)(end - data) : size;
        fuzz_file(files[i], data, length);
        data += length + (end != NULL);
        size -= length + (end != NULL);
    }
    read_in_every_way(fuzz_dir());
    return 0;
}
