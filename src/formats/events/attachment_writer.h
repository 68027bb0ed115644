/* Writing attachments as the values that TensorBoard shows. When memory is short, `out` fails.
 *
 * A tag serves one dashboard, and the data server keeps one value of it for each step. So the texts
 * and tables of one name in a row share a value, and any other item whose tag is taken gets
 * another.
 */
#ifndef TALLY_FORMATS_EVENTS_ATTACHMENT_WRITER_H
#define TALLY_FORMATS_EVENTS_ATTACHMENT_WRITER_H

#include "base/names.h"
#include "formats/labels.h"

/* The tags that have been used. All zeros is none. */
typedef struct tally_events_tags {
    tally_names names;
    struct tally_tag_use *uses; /* Numbered as the names are. */
    size_t count, capacity;
    uint64_t row;             /* Counts the rows with attachments. */
    size_t known_label_bytes; /* The scalars' labels up to here have their tags reserved. */
    bool has_clash;           /* A scalar has taken a tag that attachments were written under. */
} tally_events_tags;

void tally_events_tags_free(tally_events_tags *tags);

/* Keeps a tag for a scalar. False if memory is short. */
bool tally_events_reserve_tag(tally_events_tags *tags, const char *name, size_t length);

/* Follows tally_events_put_row, with the same labels, for every row. */
void tally_events_put_attachments(tally_buffer *out, tally_events_tags *tags,
                                  const tally_labels *labels, const tally_row *row);

#endif
