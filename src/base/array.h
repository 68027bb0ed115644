/* Growing an array that is a pointer and a capacity. */
#ifndef TALLY_BASE_ARRAY_H
#define TALLY_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

/* Makes room for `count` items in all. False, with nothing changed, if memory is short. New items
 * are not initialised. */
#define TALLY_RESERVE(items, capacity, count)                                                      \
    ((count) <= (capacity) ||                                                                      \
     tally_array_grow((void *)&(items), &(capacity), (count), sizeof(__typeof__(*(items)))))

bool tally_array_grow(void *items_address, size_t *capacity, size_t count, size_t item_size);

#endif
