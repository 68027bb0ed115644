/* The samples of a window that have ids. They stay apart, since another rank may repeat any. */
#ifndef TALLY_REDUCE_IDS_H
#define TALLY_REDUCE_IDS_H

#include "steptally/types.h"

typedef struct tally_id_sample {
    int64_t id;
    int64_t value_bits;
    int64_t weight_bits;
    tally_kind value_kind;
    tally_kind weight_kind;
} tally_id_sample;

static inline tally_value tally_id_value(const tally_id_sample *sample) {
    return (tally_value){.kind = sample->value_kind, .as_int = sample->value_bits};
}

static inline tally_value tally_id_weight(const tally_id_sample *sample) {
    return (tally_value){.kind = sample->weight_kind, .as_int = sample->weight_bits};
}

/* How far a set has come. The last `recent` samples before `recent_end` came after the window's
 * last value without an id, and on the same rank: if there are any, the latest is its last value.
 */
typedef struct tally_ids_extent {
    size_t count;
    size_t recent;
    size_t recent_end;
} tally_ids_extent;

typedef struct tally_ids {
    tally_id_sample *samples; /* In the order that they came. */
    size_t capacity;
    tally_ids_extent extent;
    uint32_t *slots; /* Open addressing, at most half full: 0 where it is empty. */
    size_t slot_count;
    bool keeps_repeats; /* The shards of a norm. It then has no slots. */
} tally_ids;

/* NULL if memory is short. */
tally_ids *tally_ids_new(bool keeps_repeats);
void tally_ids_free(tally_ids *ids);

/* Makes room for `count` samples in all. False if memory is short. */
bool tally_ids_reserve(tally_ids *ids, size_t count);

/* A large set outgrows the caches, so a caller names each id this many insertions ahead. */
enum { TALLY_IDS_AHEAD = 16 };
void tally_ids_expect(const tally_ids *ids, int64_t id);

/* Adds a sample unless its id is there. False if memory is short. */
bool tally_ids_insert(tally_ids *ids, int64_t id, tally_value value, tally_value weight,
                      bool recent);

/* Goes back to an earlier extent. */
void tally_ids_restore(tally_ids *ids, tally_ids_extent extent);

static inline bool tally_ids_is_recent(tally_ids_extent extent, size_t index) {
    return index < extent.recent_end && index >= extent.recent_end - extent.recent;
}

#endif
