/* Attachments in memory, and the bytes that stand for their content in frames, states and run logs.
 *
 * In the terms of docs/format.md, but that a text may hold NULs, those bytes are:
 *
 *   histogram   varint twice the buckets, plus 1 if the edges are f32 and not f64; varint count and
 *               non-finite count; f64 min, max and sum; the edges, one more than buckets; a varint
 *               for each bucket
 *   text        text
 *   table       varint columns and rows; a text for each column; then row by row each cell, as a
 *               setting's kind and value
 *   image       u8 0 for PNG or 1 for JPEG; varint width and height, 0 if unknown; u8 1 if a text
 *               caption follows; a varint length and the file */
#ifndef TALLY_BASE_ATTACHMENTS_H
#define TALLY_BASE_ATTACHMENTS_H

#include "base/buffer.h"

/* All zeros is empty. It owns each item's name and content, which never move. */
typedef struct tally_attachments {
    tally_attachment *items;
    size_t count, capacity;
} tally_attachments;

void tally_attachments_clear(tally_attachments *list);
void tally_attachments_free(tally_attachments *list);

/* Adds a copy. Gives TALLY_NO_MEMORY, or TALLY_FORMAT for content that breaks its type's rules. */
tally_status tally_attachments_add(tally_attachments *list, const tally_attachment *attachment);
/* Likewise, for the name, kind and rank of `head`, and what tally_put_content wrote. */
tally_status tally_attachments_decode(tally_attachments *list, const tally_attachment *head,
                                      tally_cursor content);

/* A byte of a text that is not UTF-8 becomes U+FFFD. */
void tally_put_content(tally_buffer *out, const tally_attachment *attachment);

/* A whole attachment, as frames and states hold it: its name, kind and rank, and its content.
 * One that is only listed has an empty content. */
void tally_put_attachment(tally_buffer *out, const tally_attachment *attachment);
/* Gives the content's bytes. The name in `head` points into the input, which fails on nonsense. */
tally_cursor tally_get_attachment(tally_cursor *in, tally_attachment *head);

/* Copies whole attachments, each with `prefix` before its name if that has room for it. */
void tally_put_prefixed(tally_buffer *out, const char *prefix, tally_cursor attachments);

/* "histogram", "text", "table" or "image"; NULL for any other number. */
const char *tally_attachment_word(unsigned kind);

#endif
