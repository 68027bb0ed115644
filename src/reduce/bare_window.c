/* Windows that belong to no metric, for steptally/private/pool.h. */
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "reduce/window.h"
#include "steptally/private/pool.h"

tally_window *tally_window_new(tally_reducer reducer) {
    tally_window *window = malloc(sizeof *window);
    if (window)
        tally_window_init(window, reducer);
    return window;
}

void tally_window_delete(tally_window *window) {
    if (window)
        tally_window_free(window);
    free(window);
}

void tally_window_empty(tally_window *window) { tally_window_clear(window); }

tally_status tally_window_put(tally_window *window, tally_value value, tally_value weight,
                              tally_error *error) {
    double size = tally_to_double(weight);
    if (!isfinite(size) || size < 0)
        return tally_fail(error, TALLY_INVALID,
                          "a weight must be finite and not negative, but it is %g", size);
    if (size > 0 && !tally_window_add(window, value, weight))
        return tally_fail_memory(error);
    return TALLY_OK;
}

bool tally_window_read(tally_window *window, tally_reducer reducer, tally_value *result) {
    return !tally_window_is_empty(window) && tally_window_result(window, reducer, 0, result);
}
