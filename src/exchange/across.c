#include "exchange/across.h"

#include <stdlib.h>

#include "base/array.h"
#include "exchange/frame.h"
#include "reduce/forms.h"

/* The results of a spread. */
enum { FIRST, LEAST, GREATEST, SPREAD_COUNT };

tally_ranks_results *tally_across_new(unsigned across, int world_size) {
    tally_ranks_results *self = malloc(sizeof *self);
    if (self) {
        *self = (tally_ranks_results){.across = across, .world_size = world_size};
        tally_window_init(&self->window,
                          tally_names_ranks(across) ? TALLY_MIN | TALLY_MEAN | TALLY_MAX : across);
    }
    return self;
}

void tally_across_free(tally_ranks_results *self) {
    if (!self)
        return;
    tally_window_free(&self->window);
    free(self->results);
    free(self);
}

/* ---- Writing ---- */

void tally_across_encode(const tally_ranks_results *self, int first_rank, tally_buffer *out) {
    if (!tally_names_ranks(self->across)) {
        tally_window_encode(&self->window, out);
        return;
    }
    tally_put_varint(out, self->count);
    for (const tally_ranks_result *one = self->results; one < self->results + self->count; one++) {
        tally_put_varint(out, (uint64_t)(one->rank - first_rank));
        tally_put_kept(out, one->value);
    }
    if (self->across == TALLY_ACROSS_EACH)
        return;
    tally_put_varint(out, self->first_machine);
    if (self->count == SPREAD_COUNT) {
        tally_put_varint(out, self->last_machine);
        tally_window_encode(&self->window, out);
    }
}

void tally_put_own_result(tally_buffer *out, unsigned across, tally_value result,
                          uint32_t machine) {
    tally_ranks_results own = {.across = across,
                               .results = &(tally_ranks_result){0, result},
                               .count = 1,
                               .first_machine = machine};
    tally_window_init(&own.window, across); /* It needs no memory for one value. */
    tally_window_add(&own.window, result, tally_int(1));
    tally_across_encode(&own, 0, out);
}

/* ---- Combining ---- */

static tally_ranks_result get_result(tally_cursor *in, int first_rank, int world_size) {
    int rank = tally_get_rank(in, first_rank);
    if (rank >= world_size)
        tally_cursor_fail(in);
    return (tally_ranks_result){rank, tally_get_kept(in)};
}

tally_value tally_get_own_result(tally_cursor *in, unsigned across) {
    if (tally_names_ranks(across)) {
        if (tally_get_varint(in) != 1)
            tally_cursor_fail(in);
        tally_value value = get_result(in, 0, 1).value;
        if (across != TALLY_ACROSS_EACH)
            tally_get_varint(in);
        return value;
    }
    TALLY_SCOPED(tally_window_free) tally_window one;
    tally_window_init(&one, across);
    if (tally_window_combine(&one, in) != TALLY_OK)
        tally_cursor_fail(in);
    return tally_one_value(&one);
}

static tally_status combine_each(tally_ranks_results *self, int first_rank, tally_cursor *in) {
    uint64_t count = tally_get_varint(in);
    if (!count || count > tally_cursor_left(in))
        return TALLY_FORMAT;
    if (!TALLY_RESERVE(self->results, self->capacity, self->count + count))
        return TALLY_NO_MEMORY;
    for (; count; count--) {
        tally_ranks_result next = get_result(in, first_rank, self->world_size);
        if (in->failed || (self->count && next.rank <= self->results[self->count - 1].rank))
            return TALLY_FORMAT;
        self->results[self->count++] = next;
    }
    return TALLY_OK;
}

/* A NaN is both the least and the greatest, and the lower rank wins a tie. A long double holds
 * every int64 and every double. */
static void offer(tally_ranks_result *held, tally_ranks_result offered, int sign) {
    long double old = held->value.kind == TALLY_INT ? (long double)held->value.as_int
                                                    : (long double)held->value.as_float;
    long double new = offered.value.kind == TALLY_INT ? (long double)offered.value.as_int
                                                      : (long double)offered.value.as_float;
    bool ties = old == new || (isnan(old) && isnan(new));
    if (ties ? offered.rank < held->rank : isnan(new) || sign * new > sign * old)
        *held = offered;
}

static void note_extremes(tally_ranks_results *self, tally_ranks_result least,
                          tally_ranks_result greatest) {
    if (self->count < SPREAD_COUNT) {
        self->results[LEAST] = least;
        self->results[GREATEST] = greatest;
        self->count = SPREAD_COUNT;
    } else {
        offer(&self->results[LEAST], least, -1);
        offer(&self->results[GREATEST], greatest, 1);
    }
}

static bool count_in(tally_ranks_results *self, tally_ranks_result result) {
    note_extremes(self, result, result);
    return tally_window_add(&self->window, result.value, tally_int(1));
}

static tally_status combine_spread(tally_ranks_results *self, int first_rank, tally_cursor *in) {
    uint64_t count = tally_get_varint(in);
    if (count != 1 && count != SPREAD_COUNT)
        return TALLY_FORMAT;
    tally_ranks_result given[SPREAD_COUNT];
    for (size_t i = 0; i < count; i++)
        given[i] = get_result(in, first_rank, self->world_size);
    uint32_t machine = (uint32_t)tally_get_varint(in);
    if (in->failed)
        return TALLY_FORMAT;
    if (!TALLY_RESERVE(self->results, self->capacity, SPREAD_COUNT))
        return TALLY_NO_MEMORY;

    if (!self->count) {
        self->results[self->count++] = given[FIRST];
        self->first_machine = machine;
    } else if ((!machine || machine != self->last_machine) && !count_in(self, given[FIRST])) {
        return TALLY_NO_MEMORY;
    }
    self->last_machine = machine;
    if (count == 1)
        return TALLY_OK;
    self->last_machine = (uint32_t)tally_get_varint(in);
    note_extremes(self, given[LEAST], given[GREATEST]);
    return tally_window_combine(&self->window, in);
}

tally_status tally_across_combine(tally_ranks_results *self, int first_rank, tally_cursor *in) {
    if (!tally_names_ranks(self->across))
        return tally_window_combine(&self->window, in);
    return self->across == TALLY_ACROSS_EACH ? combine_each(self, first_rank, in)
                                             : combine_spread(self, first_rank, in);
}

/* ---- Results ---- */

bool tally_across_finish(tally_ranks_results *self) {
    return !tally_names_ranks(self->across) || self->across == TALLY_ACROSS_EACH ||
           count_in(self, self->results[FIRST]);
}

static int by_rank(const void *rank, const void *result) {
    return *(const int *)rank - ((const tally_ranks_result *)result)->rank;
}

bool tally_across_result(const tally_ranks_results *self, uint32_t ending, tally_value *result) {
    if (self->across == TALLY_ACROSS_EACH) {
        const tally_ranks_result *found =
            bsearch(&(int){(int)ending}, self->results, self->count, sizeof *found, by_rank);
        if (found)
            *result = found->value;
        return found;
    }
    if (tally_ending_is_a_rank(self->across, ending)) {
        *result = tally_int(self->results[ending == TALLY_ENDING_MIN_RANK ? LEAST : GREATEST].rank);
        return true;
    }
    tally_reducer reducer = !tally_names_ranks(self->across) ? (tally_reducer)self->across
                            : ending == TALLY_ENDING_MIN     ? TALLY_MIN
                            : ending == TALLY_ENDING_MAX     ? TALLY_MAX
                                                             : TALLY_MEAN;
    *result = tally_window_result(&self->window, reducer, 0);
    return true;
}
