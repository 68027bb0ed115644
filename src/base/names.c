#include "base/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

typedef struct tally_name_slot {
    uint32_t hash;
    uint32_t place; /* The name's number plus 1; 0 in a free slot. */
} name_slot;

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
static name_slot *probe(const tally_names *names, uint32_t hash, const char *text, size_t length) {
    for (size_t at = hash;; at++) {
        name_slot *slot = &names->slots[at & (names->slot_count - 1)];
        if (!slot->place)
            return slot;
        const char *held = names->texts[slot->place - 1];
        if (slot->hash == hash && strnlen(held, length + 1) == length &&
            memcmp(held, text, length) == 0)
            return slot;
    }
}

/* Names go back in order of number, so that forgetting the newest never breaks a probe chain. */
static bool double_slots(tally_names *names) {
    size_t slot_count = names->slot_count ? names->slot_count * 2 : 16;
    name_slot *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(names->slots);
    names->slots = slots;
    names->slot_count = slot_count;
    for (uint32_t number = 0; number < names->count; number++) {
        const char *text = names->texts[number];
        size_t length = strlen(text);
        uint32_t hash = hash_text(text, length);
        *probe(names, hash, text, length) = (name_slot){hash, number + 1};
    }
    return true;
}

void tally_names_free(tally_names *names) {
    for (size_t number = 0; number < names->count; number++)
        free(names->texts[number]);
    free((void *)names->texts);
    free(names->slots);
    *names = (tally_names){0};
}

uint32_t tally_names_find(const tally_names *names, const char *text, size_t length) {
    if (!names->count)
        return TALLY_NO_NAME;
    return probe(names, hash_text(text, length), text, length)->place - 1;
}

uint32_t tally_names_add(tally_names *names, const char *text, size_t length) {
    if (names->count * 2 >= names->slot_count && !double_slots(names))
        return TALLY_NO_NAME;
    uint32_t hash = hash_text(text, length);
    name_slot *slot = probe(names, hash, text, length);
    if (slot->place)
        return slot->place - 1;
    if (!TALLY_RESERVE(names->texts, names->capacity, names->count + 1))
        return TALLY_NO_NAME;
    char *copy = malloc(length + 1);
    if (!copy)
        return TALLY_NO_NAME;
    memcpy(copy, text, length);
    copy[length] = 0;
    names->texts[names->count++] = copy;
    *slot = (name_slot){hash, (uint32_t)names->count};
    return slot->place - 1;
}

void tally_names_truncate(tally_names *names, size_t count) {
    for (; names->count > count; names->count--) {
        char *text = names->texts[names->count - 1];
        size_t length = strlen(text);
        probe(names, hash_text(text, length), text, length)->place = 0;
        free(text);
    }
}
