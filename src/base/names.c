#include "base/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* A slot has a name's number plus 1 in its low bits, and the top of its hash. A free one is 0. */
#define PLACE_BITS 0xFFFFFFU

enum { FIRST_BLOCK_SIZE = 256, LARGEST_BLOCK_SIZE = 1 << 16 };

/* Texts are packed, since a run may have hundreds of thousands of short ones. */
typedef struct tally_name_block {
    struct tally_name_block *older;
    size_t used;
    size_t size;
    char bytes[];
} name_block;

static uint32_t hash_text(const char *text, size_t length) {
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, text + at, length - at < 8 ? length - at : 8);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    return (uint32_t)(hash * 0x9E3779B97F4A7C15U >> 32);
}

/* The slot that holds the name, or the free one where it belongs. */
static uint32_t *probe(const tally_names *names, uint32_t hash, const char *text, size_t length) {
    for (size_t at = hash;; at++) {
        uint32_t *slot = &names->slots[at & (names->slot_count - 1)];
        if (!*slot)
            return slot;
        if ((*slot ^ hash) & ~PLACE_BITS)
            continue;
        const char *held = names->texts[(*slot & PLACE_BITS) - 1];
        if (strnlen(held, length + 1) == length && memcmp(held, text, length) == 0)
            return slot;
    }
}

static uint32_t slot_for(uint32_t hash, size_t number) {
    return (hash & ~PLACE_BITS) | (uint32_t)(number + 1);
}

static uint32_t number_in(const uint32_t *slot) { return (*slot & PLACE_BITS) - 1; }

/* Names go back in order of number, so that forgetting the newest never breaks a probe chain. */
static bool double_slots(tally_names *names) {
    size_t slot_count = names->slot_count ? names->slot_count * 2 : 16;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(names->slots);
    names->slots = slots;
    names->slot_count = slot_count;
    for (size_t number = 0; number < names->count; number++) {
        const char *text = names->texts[number];
        size_t length = strlen(text);
        uint32_t hash = hash_text(text, length);
        *probe(names, hash, text, length) = slot_for(hash, number);
    }
    return true;
}

static char *copy_text(tally_names *names, const char *text, size_t length) {
    name_block *block = names->block;
    if (!block || block->size - block->used <= length) {
        size_t size = block ? 2 * block->size : FIRST_BLOCK_SIZE;
        if (size > LARGEST_BLOCK_SIZE)
            size = LARGEST_BLOCK_SIZE;
        if (size <= length)
            size = length + 1;
        if (!(block = malloc(sizeof *block + size)))
            return NULL;
        *block = (name_block){names->block, 0, size};
        names->block = block;
    }
    char *copy = memcpy(block->bytes + block->used, text, length);
    copy[length] = 0;
    block->used += length + 1;
    return copy;
}

static void drop_newest_block(tally_names *names) {
    name_block *newest = names->block;
    names->block = newest->older;
    free(newest);
}

void tally_names_free(tally_names *names) {
    while (names->block)
        drop_newest_block(names);
    free((void *)names->texts);
    free(names->slots);
    *names = (tally_names){0};
}

uint32_t tally_names_find(const tally_names *names, const char *text, size_t length) {
    if (!names->count)
        return TALLY_NO_NAME;
    return number_in(probe(names, hash_text(text, length), text, length));
}

uint32_t tally_names_add(tally_names *names, const char *text, size_t length) {
    if (names->count * 4 >= names->slot_count * 3 && !double_slots(names))
        return TALLY_NO_NAME;
    uint32_t hash = hash_text(text, length);
    uint32_t *slot = probe(names, hash, text, length);
    if (*slot)
        return number_in(slot);
    if (names->count == PLACE_BITS ||
        !TALLY_RESERVE(names->texts, names->capacity, names->count + 1) ||
        !(names->texts[names->count] = copy_text(names, text, length)))
        return TALLY_NO_NAME;
    *slot = slot_for(hash, names->count++);
    return number_in(slot);
}

void tally_names_truncate(tally_names *names, size_t count) {
    for (; names->count > count; names->count--) {
        const char *text = names->texts[names->count - 1];
        size_t length = strlen(text);
        *probe(names, hash_text(text, length), text, length) = 0;
        names->block->used -= length + 1;
        if (!names->block->used)
            drop_newest_block(names);
    }
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void tally_names_sort(tally_names *names) {
    if (names->count)
        qsort((void *)names->texts, names->count, sizeof *names->texts, by_text);
}

bool tally_set_number(tally_numbers *numbers, uint32_t index, uint32_t number) {
    if (index == TALLY_NO_NAME || !TALLY_EXTEND(numbers->items, numbers->count, numbers->capacity,
                                                (size_t)index + 1, TALLY_NO_NAME_BYTE))
        return false;
    numbers->items[index] = number;
    return number != TALLY_NO_NAME;
}
