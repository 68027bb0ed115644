#include "runlog/parts.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/crc32c.h"
#include "base/file.h"

#define PREFIX "run."
#define SUFFIX ".tally"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

/* The length of the part's name that `text` starts with, if `rest` follows it; or 0. */
static size_t name_length(const char *text, const char *rest) {
    size_t length = strspn(text, LETTERS);
    return length <= TALLY_MAX_PART_BYTES && strcmp(text + length, rest) == 0 ? length : 0;
}

tally_status tally_check_part_name(const char *part, tally_error *error) {
    if (name_length(part, ""))
        return TALLY_OK;
    return tally_fail(error, TALLY_INVALID,
                      "the name of a part must be 1 to %d ASCII letters, digits, \"_\" and \"-\", "
                      "such as \"eval\"",
                      TALLY_MAX_PART_BYTES);
}

bool tally_is_part_log_name(const char *name) {
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 && name_length(name + strlen(PREFIX), SUFFIX);
}

char *tally_log_path(const char *dir, const char *part) {
    char name[sizeof PREFIX SUFFIX + TALLY_MAX_PART_BYTES] = TALLY_RUN_LOG_NAME;
    if (part)
        (void)snprintf(name, sizeof name, PREFIX "%s" SUFFIX, part);
    return tally_path_join(dir, name);
}

tally_status tally_list_parts(const char *dir, tally_names *parts, tally_error *error) {
    TALLY_SCOPED(tally_names_free) tally_names files = {0};
    TALLY_TRY(tally_list_folder(dir, tally_is_part_log_name, &files, error));
    for (size_t index = 0; index < files.count; index++) {
        const char *part = files.texts[index] + strlen(PREFIX);
        if (tally_names_add(parts, part, name_length(part, SUFFIX)) == TALLY_NO_NAME)
            return tally_fail_memory(error);
    }
    tally_names_sort(parts);
    return TALLY_OK;
}

void tally_make_state_id(char id[TALLY_RUN_ID_SIZE], const char *part) {
    enum { DIGITS = 8 };
    char *end = id + TALLY_RUN_ID_SIZE - 1 - DIGITS;
    uint32_t checksum = tally_crc32c((uint32_t)strtoul(end, NULL, 16), part, strlen(part));
    (void)snprintf(end, DIGITS + 1, "%08" PRIx32, checksum);
}

uint64_t tally_log_inode(const char *dir) {
    char path[PATH_MAX];
    struct stat file;
    int length = snprintf(path, sizeof path, "%s/" TALLY_RUN_LOG_NAME, dir);
    return length < (int)sizeof path && stat(path, &file) == 0 ? file.st_ino : 0;
}
