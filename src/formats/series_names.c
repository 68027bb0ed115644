#include "formats/series_names.h"

#include "base/limits.h"
#include "formats/encoding.h"

tally_status tally_find_series(tally_names *names, const char *text, size_t length,
                               uint32_t *series, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer name = {0};
    tally_cursor given = tally_cursor_over(text, length);
    if (!length)
        tally_put_text(&name, "unnamed");
    else if (tally_cursor_is(given, "step") || tally_cursor_is(given, "epoch") ||
             tally_cursor_is(given, "wall_time"))
        tally_put_text(&name, "logged/");
    TALLY_TRY(tally_put_repaired(&name, text, length, error));
    if (name.length > TALLY_MAX_SERIES_BYTES)
        return tally_fail(error, TALLY_FORMAT, "the name \"%.60s...\" is longer than %d bytes",
                          (const char *)name.data, TALLY_MAX_SERIES_BYTES);
    *series = tally_names_add(names, (const char *)name.data, name.length);
    if (*series == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (names->count > TALLY_MAX_SERIES)
        return tally_fail(error, TALLY_FORMAT, "the run has more than %d series", TALLY_MAX_SERIES);
    return TALLY_OK;
}
