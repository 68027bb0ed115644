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

/* The set's address salts the hash, so that no fixed list of ids collides. */
static uint64_t hash_of(const tally_ids *ids, int64_t id) {
    uint64_t hash = ((uint64_t)id ^ (uintptr_t)ids) * UINT64_C(0x9E3779B97F4A7C15);
    return (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
}

/* A sample's number plus 1 fits the bits that index the slots. The rest of its hash fills the
 * others, so that a search seldom has to fetch a sample that turns out to be another. */
static uint32_t slot_for(const tally_ids *ids, uint64_t hash, size_t index) {
    return (uint32_t)((hash & ~(ids->slot_count - 1)) | (index + 1));
}

/* The slot that holds `id`, or the empty one where it would go. */
static uint32_t *find_slot(const tally_ids *ids, uint64_t hash, int64_t id) {
    size_t mask = ids->slot_count - 1;
    for (uint64_t at = hash;; at++) {
        uint32_t *slot = &ids->slots[at & mask];
        if (!*slot || (!((*slot ^ hash) & ~mask) && ids->samples[(*slot & mask) - 1].id == id))
            return slot;
    }
}

void tally_ids_expect(const tally_ids *ids, int64_t id) {
    if (ids->slots)
        __builtin_prefetch(&ids->slots[hash_of(ids, id) & (ids->slot_count - 1)], 1);
}

bool tally_ids_reserve(tally_ids *ids, size_t count) {
    if (count > INT32_MAX) /* Slots and hashes have 32 bits. */
        return false;
    if (!ids->keeps_repeats && 2 * count > ids->slot_count) {
        size_t slot_count = ids->slot_count ? ids->slot_count : 16;
        while (2 * count > slot_count)
            slot_count *= 2;
        uint32_t *slots = calloc(slot_count, sizeof *slots);
        if (!slots)
            return false;
        free(ids->slots);
        ids->slots = slots;
        ids->slot_count = slot_count;
        for (size_t i = 0; i < ids->extent.count; i++) {
            if (i + TALLY_IDS_AHEAD < ids->extent.count)
                tally_ids_expect(ids, ids->samples[i + TALLY_IDS_AHEAD].id);
            uint64_t hash = hash_of(ids, ids->samples[i].id);
            *find_slot(ids, hash, ids->samples[i].id) = slot_for(ids, hash, i);
        }
    }
    return TALLY_RESERVE(ids->samples, ids->capacity, count);
}

bool tally_ids_insert(tally_ids *ids, int64_t id, tally_value value, tally_value weight,
                      bool recent) {
    size_t index = ids->extent.count;
    if (!tally_ids_reserve(ids, index + 1))
        return false;
    if (!ids->keeps_repeats) {
        uint64_t hash = hash_of(ids, id);
        uint32_t *slot = find_slot(ids, hash, id);
        if (*slot)
            return true;
        *slot = slot_for(ids, hash, index);
    }
    ids->samples[index] =
        (tally_id_sample){id, value.as_int, weight.as_int, value.kind, weight.kind};
    ids->extent.count = index + 1;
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
            *find_slot(ids, hash_of(ids, ids->samples[i - 1].id), ids->samples[i - 1].id) = 0;
    }
    ids->extent = extent;
}
