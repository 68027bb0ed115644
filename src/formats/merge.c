#include "formats/merge.h"

#include "base/array.h"

static inline bool comes_before(const tally_head *one, const tally_head *other) {
    if (one->position != other->position)
        return one->position < other->position;
    return one->step != other->step ? one->step < other->step : one->stream < other->stream;
}

bool tally_merge_add(tally_merge *merge, tally_head head) {
    if (!TALLY_RESERVE(merge->heads, merge->capacity, merge->count + 1))
        return false;
    size_t at = merge->count++;
    for (; at && comes_before(&head, &merge->heads[(at - 1) / 2]); at = (at - 1) / 2)
        merge->heads[at] = merge->heads[(at - 1) / 2];
    merge->heads[at] = head;
    return true;
}

void tally_merge_replace_first(tally_merge *merge, tally_head head) {
    tally_head *heads = merge->heads;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < merge->count; at = child) {
        child += child + 1 < merge->count && comes_before(&heads[child + 1], &heads[child]);
        if (!comes_before(&heads[child], &head))
            break;
        heads[at] = heads[child];
    }
    heads[at] = head;
}

void tally_merge_drop_first(tally_merge *merge) {
    merge->count--;
    tally_merge_replace_first(merge, merge->heads[merge->count]);
}
