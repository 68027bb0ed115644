#include "formats/labels.h"

#include <stdlib.h>

#include "base/array.h"

void tally_labels_free(tally_labels *labels) {
    tally_buffer_free(&labels->bytes);
    free(labels->by_series);
    *labels = (tally_labels){0};
}

bool tally_labels_add(tally_labels *labels, const tally_point *point, tally_label_maker make) {
    if (!TALLY_EXTEND(labels->by_series, labels->count, labels->capacity, (size_t)point->series + 1,
                      0))
        return false;

    size_t start = labels->bytes.length;
    make(&labels->bytes, point->name);
    if (labels->bytes.failed) {
        labels->bytes.length = start;
        labels->bytes.failed = false;
        return false;
    }
    labels->by_series[point->series] = (tally_label){start, labels->bytes.length - start};
    return true;
}
