/* The bytes that a format puts before each value of a series, worked out once for the series. */
#ifndef TALLY_FORMATS_LABELS_H
#define TALLY_FORMATS_LABELS_H

#include "base/buffer.h"

typedef struct tally_label {
    size_t start;
    size_t length; /* 0 until the series is met. */
} tally_label;

/* All zeros is empty. It serves the rows of one run or reader, since it goes by series numbers. */
typedef struct tally_labels {
    tally_buffer bytes;
    tally_label *by_series;
    size_t count;
    size_t capacity;
} tally_labels;

/* Writes at least one byte. */
typedef void (*tally_label_maker)(tally_buffer *out, const char *name);

void tally_labels_free(tally_labels *labels);
bool tally_labels_add(tally_labels *labels, const tally_point *point, tally_label_maker make);

/* Fails `out` if memory is short. */
static inline void tally_put_label(tally_buffer *out, tally_labels *labels,
                                   const tally_point *point, tally_label_maker make) {
    bool known = point->series < labels->count && labels->by_series[point->series].length;
    if (!known && !tally_labels_add(labels, point, make)) {
        out->failed = true;
        return;
    }
    tally_label label = labels->by_series[point->series];
    tally_put_bytes(out, labels->bytes.data + label.start, label.length);
}

#endif
