/* Which of several numbered streams has the earliest next item, in logarithmic time. */
#ifndef TALLY_FORMATS_MERGE_H
#define TALLY_FORMATS_MERGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A stream's next item. These are compared field by field. */
typedef struct tally_head {
    double position; /* Never NaN. */
    int64_t step;
    uint32_t stream;
} tally_head;

/* All zeros is empty, and so is a count of 0. Free `heads` when done. */
typedef struct tally_merge {
    tally_head *heads; /* A binary heap, so the first is the earliest. */
    size_t count, capacity;
} tally_merge;

/* False if memory is short. */
bool tally_merge_add(tally_merge *merge, tally_head head);
/* These need a first. */
void tally_merge_replace_first(tally_merge *merge, tally_head head);
void tally_merge_drop_first(tally_merge *merge);

#endif
