/* The limits of docs/limits.md that more than one layer enforces. */
#ifndef TALLY_BASE_LIMITS_H
#define TALLY_BASE_LIMITS_H

enum {
    TALLY_MAX_NAME_BYTES = 4096,
    /* A metric's name, with room for "/total" and "_epoch". */
    TALLY_MAX_SERIES_BYTES = TALLY_MAX_NAME_BYTES + 16,
    TALLY_MAX_METRICS = 1 << 21,
    TALLY_MAX_SERIES = 1 << 23,
    TALLY_MAX_VECTOR_LENGTH = 1 << 16,
    /* Samples with ids in one window, on one rank. */
    TALLY_MAX_WINDOW_IDS = 1 << 25,
    TALLY_MAX_TABLE_CELLS = 1 << 22,
    TALLY_MAX_FRAME_BYTES = 1 << 30
};

#endif
