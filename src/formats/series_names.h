/* Giving another tool's series the names that a run log can hold. */
#ifndef TALLY_FORMATS_SERIES_NAMES_H
#define TALLY_FORMATS_SERIES_NAMES_H

#include "base/error.h"
#include "base/names.h"

/* The number in `names` of the series that a file calls `text`, which is first made UTF-8, not
 * empty, and not the name of a row's field. */
tally_status tally_find_series(tally_names *names, const char *text, size_t length,
                               uint32_t *series, tally_error *error);

#endif
