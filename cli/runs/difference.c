#include "runs/difference.h"

#include <stdlib.h>
#include <string.h>

#include "base/rows.h"
#include "view/text/phrases.h"

/* One series in both runs. The points of the run that is ahead wait for the other's. */
typedef struct pairing {
    const char *name;
    int64_t counts[2], taken[2];
    tally_value_at *waiting;
    size_t first, end, capacity;
    bool differs;
} pairing;

typedef struct comparison {
    pairing *pairings;
    size_t pairing_count;
    pairing **by_number[2];
    size_t number_count[2];
    difference earliest;
} comparison;

static void pair_series(comparison *state, const tally_overview *const seen[2]) {
    state->pairings = allocate(seen[0]->series_count + seen[1]->series_count, sizeof(pairing));
    for (int side = 0; side < 2; side++) {
        for (size_t index = 0; index < seen[side]->series_count; index++) {
            const tally_series_overview *series = &seen[side]->series[index];
            const tally_series_overview *twin =
                side ? tally_overview_find(seen[0], series->name) : NULL;
            pairing *pair =
                &state->pairings[twin ? (size_t)(twin - seen[0]->series) : state->pairing_count++];
            pair->name = series->name;
            pair->counts[side] = series->summary.count;
            RESERVE(state->by_number[side], state->number_count[side], (size_t)series->number + 1);
            state->by_number[side][series->number] = pair;
        }
    }
}

/* `theirs` is NULL if the other run's series has ended. */
static void note_difference(comparison *state, pairing *pair, int side, tally_value_at ours,
                            const tally_value_at *theirs) {
    /* Once one run has no more, points that wait for it may yet differ earlier. */
    pair->differs = theirs != NULL;
    int64_t step = theirs && theirs->step < ours.step ? theirs->step : ours.step;
    difference *earliest = &state->earliest;
    if (earliest->name && earliest->step <= step)
        return;
    *earliest = (difference){.name = pair->name, .step = step};
    earliest->has_value[side] = ours.step == step;
    earliest->values[side] = ours.value;
    if (theirs) {
        earliest->has_value[!side] = theirs->step == step;
        earliest->values[!side] = theirs->value;
    }
}

static void keep_waiting(pairing *pair, tally_value_at point) {
    if (pair->first && pair->first >= pair->end / 2) {
        pair->end -= pair->first;
        memmove(pair->waiting, pair->waiting + pair->first, pair->end * sizeof(tally_value_at));
        pair->first = 0;
    }
    RESERVE(pair->waiting, pair->capacity, pair->end + 1);
    pair->waiting[pair->end++] = point;
}

static void take_point(comparison *state, pairing *pair, int side, tally_value_at point) {
    /* A live run may have grown since its overview. */
    if (!pair || pair->differs || pair->taken[side] == pair->counts[side])
        return;
    int64_t index = pair->taken[side]++;
    if (index >= pair->counts[!side]) {
        if (index == pair->counts[!side])
            note_difference(state, pair, side, point, NULL);
    } else if (index >= pair->taken[!side]) {
        keep_waiting(pair, point);
    } else {
        tally_value_at theirs = pair->waiting[pair->first++];
        if (theirs.step != point.step || !tally_same_value(theirs.value, point.value))
            note_difference(state, pair, side, point, &theirs);
    }
}

difference first_difference(source *const runs[2], const tally_overview *const seen[2]) {
    comparison state = {0};
    pair_series(&state, seen);
    const tally_row *rows[2];
    for (int side = 0; side < 2; side++) {
        tally_error error;
        require_ok(tally_reader_restart(runs[side]->reader, &error), &error);
        rows[side] = source_next_row(runs[side]);
    }
    for (int side = 0; rows[0] || rows[1];) {
        /* The run that is behind goes next, so that few points wait. */
        side = !rows[0] || !rows[1]             ? !rows[0]
               : rows[0]->step == rows[1]->step ? !side
                                                : rows[1]->step < rows[0]->step;
        const tally_row *row = rows[side];
        for (const tally_point *point = row->points; point != tally_points_end(row); point++)
            if (point->series < state.number_count[side])
                take_point(&state, state.by_number[side][point->series], side,
                           (tally_value_at){row->step, point->value});
        rows[side] = source_next_row(runs[side]);
    }
    for (size_t index = 0; index < state.pairing_count; index++)
        free(state.pairings[index].waiting);
    free(state.pairings);
    free(state.by_number[0]);
    free(state.by_number[1]);
    return state.earliest;
}
