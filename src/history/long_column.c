#include "history/long_column.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/array.h"

/* Capacities double from 8, so the last short one is exactly this. */
enum { SHORT_ITEMS = 1 << 16, CACHE_LINE = 64, MOST_INDENT = 4096, HUGE_PAGE = 2 << 20 };

static size_t mapped_size(size_t capacity, size_t item_size) {
    return (MOST_INDENT + capacity * item_size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

static size_t indent_of(const char *items) { return (uintptr_t)items % MOST_INDENT; }

/* A row writes to the same place of each column. If all began at the start of a page, they would
 * compete for one set of the cache, so each is indented by the address of its owner. */
static char *move_to_mapping(char *items, size_t used, size_t size, const void *owner) {
    char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    madvise(mapping, size, MADV_HUGEPAGE);
    size_t indent = (uintptr_t)owner / sizeof owner * CACHE_LINE % MOST_INDENT;
    memcpy(mapping + indent, items, used);
    free(items);
    return mapping + indent;
}

static char *grow_mapping(char *items, size_t size, size_t new_size) {
    char *mapping = mremap(items - indent_of(items), size, new_size, MREMAP_MAYMOVE);
    return mapping == MAP_FAILED ? NULL : mapping + indent_of(items);
}

bool tally_column_grow(void *items_address, size_t *capacity, size_t item_size) {
    if (*capacity < SHORT_ITEMS)
        return tally_array_grow(items_address, capacity, *capacity + 1, item_size);
    char *items;
    memcpy((void *)&items, items_address, sizeof items);
    size_t size = mapped_size(2 * *capacity, item_size);
    items = *capacity == SHORT_ITEMS
                ? move_to_mapping(items, *capacity * item_size, size, items_address)
                : grow_mapping(items, mapped_size(*capacity, item_size), size);
    if (!items)
        return false;
    memcpy(items_address, (void *)&items, sizeof items);
    *capacity *= 2;
    return true;
}

void tally_column_free(void *items, size_t capacity, size_t item_size) {
    if (capacity <= SHORT_ITEMS)
        free(items);
    else
        munmap((char *)items - indent_of(items), mapped_size(capacity, item_size));
}
