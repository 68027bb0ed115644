#include "formats/series_names.h"

#include "base/limits.h"
#include "formats/encoding.h"

static bool is_row_field(const char *text, size_t length) {
    static const char *const fields[] = {"step", "epoch", "wall_time"};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (length == strlen(fields[i]) && memcmp(text, fields[i], length) == 0)
            return true;
    return false;
}

static tally_status add_series(tally_names *names, tally_buffer *name, uint32_t *series,
                               tally_error *error) {
    const char *text = (const char *)name->data;
    if (name->length > TALLY_MAX_SERIES_BYTES)
        return tally_fail(error, TALLY_FORMAT, "the name \"%.60s...\" is longer than %d bytes",
                          text, TALLY_MAX_SERIES_BYTES);
    *series = tally_names_add(names, text, name->length);
    if (*series == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (names->count > TALLY_MAX_SERIES)
        return tally_fail(error, TALLY_FORMAT, "the run has more than %d series", TALLY_MAX_SERIES);
    return TALLY_OK;
}

tally_status tally_find_series(tally_names *names, const char *text, size_t length,
                               uint32_t *series, tally_error *error) {
    tally_buffer name = {0};
    if (!length)
        tally_put_text(&name, "unnamed");
    else if (is_row_field(text, length))
        tally_put_text(&name, "logged/");
    tally_status status = tally_put_repaired(&name, text, length, error);
    if (status == TALLY_OK)
        status = add_series(names, &name, series, error);
    tally_buffer_free(&name);
    return status;
}
