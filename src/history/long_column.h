/* Memory for a column that may grow to millions of items.
 *
 * Faults on small pages, and copying at each growth, would take half of the time to load a long
 * run. So a long column moves to a mapping of huge pages, which grows without a copy. */
#ifndef TALLY_HISTORY_LONG_COLUMN_H
#define TALLY_HISTORY_LONG_COLUMN_H

#include <stdbool.h>
#include <stddef.h>

/* Makes room in a column of `count` items for one more. False if memory is short. */
#define TALLY_RESERVE_NEXT(items, capacity, count)                                                 \
    ((count) < (capacity) || tally_column_grow((void *)&(items), &(capacity), sizeof *(items)))

bool tally_column_grow(void *items_address, size_t *capacity, size_t item_size);
/* With a capacity of 0, it also takes what malloc gave. */
void tally_column_free(void *items, size_t capacity, size_t item_size);

#endif
