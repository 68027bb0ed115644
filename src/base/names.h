/* A set of names, numbered from 0 in the order that they were added. */
#ifndef TALLY_BASE_NAMES_H
#define TALLY_BASE_NAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TALLY_NO_NAME UINT32_MAX
#define TALLY_NO_NAME_BYTE 0xFF

/* All zeros is an empty set. */
typedef struct tally_names {
    char **texts; /* By number. A text never moves. */
    size_t count;
    size_t capacity;
    uint32_t *slots; /* Open addressing; a power of two, at most three quarters full. */
    size_t slot_count;
    struct tally_name_block *block; /* Where the newest texts lie. */
} tally_names;

void tally_names_free(tally_names *names);

/* The name's number, or TALLY_NO_NAME. `text` need not end with a NUL, and must not hold one. */
uint32_t tally_names_find(const tally_names *names, const char *text, size_t length);

/* The name's number, after adding a copy if it is new. TALLY_NO_NAME if memory is short, or the
 * set has 2^24 - 1 names. */
uint32_t tally_names_add(tally_names *names, const char *text, size_t length);

/* Forgets the names from number `count` on. */
void tally_names_truncate(tally_names *names, size_t count);

/* Puts `texts` in order, for a listing. Afterwards no name can be found or added. */
void tally_names_sort(tally_names *names);

/* From one numbering to another. All zeros is empty. Free `items` when done. */
typedef struct tally_numbers {
    uint32_t *items;
    size_t count, capacity;
} tally_numbers;

/* TALLY_NO_NAME until it is set. */
static inline uint32_t tally_number_at(const tally_numbers *numbers, uint32_t index) {
    return index < numbers->count ? numbers->items[index] : TALLY_NO_NAME;
}

/* False if memory is short, or was for either number, which is then TALLY_NO_NAME. */
bool tally_set_number(tally_numbers *numbers, uint32_t index, uint32_t number);

/* As tally_names_add, for a name that has a `number` elsewhere. `known` spares later searches. */
static inline uint32_t tally_renumber(tally_numbers *known, tally_names *names, uint32_t number,
                                      const char *name) {
    if (tally_number_at(known, number) == TALLY_NO_NAME)
        tally_set_number(known, number, tally_names_add(names, name, strlen(name)));
    return tally_number_at(known, number);
}

#endif
