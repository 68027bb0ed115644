#include "reduce/ids.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

tally_ids *tally_ids_new(bool keeps_repeats) {
    tally_ids *ids = calloc(1, sizeof *ids);
    if (ids)
        ids->keeps_repeats = keeps_repeats;
    return ids;
}

void tally_ids_free(tally_ids *ids) {
    if (!ids)
        return;
    free(ids->samples);
    free(ids->slots);
    free(ids);
}

/* The slot that holds `id`, or the empty one where it would go. The set's address salts the hash,
 * so that no fixed list of ids collides. */
static uint32_t *find_slot(const tally_ids *ids, int64_t id) {
    uint64_t hash = ((uint64_t)id ^ (uintptr_t)ids) * UINT64_C(0x9E3779B97F4A7C15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    for (;; hash++) {
        uint32_t *slot = &ids->slots[hash & (ids->slot_count - 1)];
        if (!*slot || ids->samples[*slot - 1].id == id)
            return slot;
    }
}

static bool grow_slots(tally_ids *ids) {
    size_t slot_count = ids->slot_count ? 2 * ids->slot_count : 16;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(ids->slots);
    ids->slots = slots;
    ids->slot_count = slot_count;
    for (size_t i = 0; i < ids->extent.count; i++)
        *find_slot(ids, ids->samples[i].id) = (uint32_t)i + 1;
    return true;
}

bool tally_ids_insert(tally_ids *ids, int64_t id, tally_value value, tally_value weight,
                      bool recent) {
    size_t index = ids->extent.count;
    uint32_t *slot = NULL;
    if (index == INT32_MAX) /* Slots and hashes have 32 bits. */
        return false;
    if (!ids->keeps_repeats) {
        if (2 * index >= ids->slot_count && !grow_slots(ids))
            return false;
        slot = find_slot(ids, id);
        if (*slot)
            return true;
    }
    if (!TALLY_RESERVE(ids->samples, ids->capacity, index + 1))
        return false;
    ids->samples[index] =
        (tally_id_sample){id, value.as_int, weight.as_int, value.kind, weight.kind};
    ids->extent.count = index + 1;
    if (slot)
        *slot = (uint32_t)index + 1;
    if (recent) {
        ids->extent.recent = ids->extent.recent_end == index ? ids->extent.recent + 1 : 1;
        ids->extent.recent_end = index + 1;
    }
    return true;
}

void tally_ids_restore(tally_ids *ids, tally_ids_extent extent) {
    if (ids->slots && !extent.count && ids->extent.count > ids->slot_count / 64) {
        memset(ids->slots, 0, ids->slot_count * sizeof *ids->slots);
    } else if (ids->slots) {
        /* Newest first: no earlier sample had to step over a later one's slot. */
        for (size_t i = ids->extent.count; i > extent.count; i--)
            *find_slot(ids, ids->samples[i - 1].id) = 0;
    }
    ids->extent = extent;
}
