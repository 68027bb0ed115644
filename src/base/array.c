#include "base/array.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool tally_array_grow(void *items_address, size_t *capacity, size_t count, size_t item_size) {
    if (count > SIZE_MAX / 4 / item_size)
        return false;
    size_t grown = *capacity ? *capacity * 2 : 8;
    if (grown < count)
        grown = count;
    void *items;
    memcpy((void *)&items, items_address, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items)
        return false;
    memcpy(items_address, (void *)&items, sizeof items);
    *capacity = grown;
    return true;
}
