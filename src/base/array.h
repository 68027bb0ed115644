/* Growing an array that is a pointer and a capacity. */
#ifndef TALLY_BASE_ARRAY_H
#define TALLY_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Makes room for `count` items in all. False, with nothing changed, if memory is short. New items
 * are not initialised. */
#define TALLY_RESERVE(items, capacity, count)                                                      \
    ((count) <= (capacity) ||                                                                      \
     tally_array_grow((void *)&(items), &(capacity), (count), sizeof(__typeof__(*(items)))))

/* Raises `count` to at least `wanted`, with the byte `filler` in all of each new item. */
#define TALLY_EXTEND(items, count, capacity, wanted, filler)                                       \
    ((wanted) <= (count) || (TALLY_RESERVE(items, capacity, wanted) &&                             \
                             (memset((void *)((items) + (count)), filler,                          \
                                     ((wanted) - (count)) * sizeof(__typeof__(*(items)))),         \
                              (count) = (wanted), true)))

bool tally_array_grow(void *items_address, size_t *capacity, size_t count, size_t item_size);

#endif
