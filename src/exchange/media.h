/* Text, tables and images on their way from the rank that logs them to the writer's row.
 *
 * In a section, an entry of media is TALLY_MEDIA_TAG, a rank, and sized the attachments that it
 * gave. The writer's own go into the frame that stays. */
#ifndef TALLY_EXCHANGE_MEDIA_H
#define TALLY_EXCHANGE_MEDIA_H

#include "base/attachments.h"
#include "exchange/frame.h"

/* ---- What this rank has logged ---- */

/* All zeros has none. */
typedef struct tally_media {
    tally_buffer open; /* For the next row, each as tally_put_attachment wrote it. */
    size_t unsent;     /* The bytes that have been committed for the next exchange to carry. */
    bool stays;        /* This rank is the writer. */
} tally_media;

/* The most bytes that a rank gives to one exchange. Every rank receives the longest frame from
 * each, so it falls as the ranks rise. */
size_t tally_media_travel_limit(int world_size);

/* TALLY_INVALID, with a message that names `name`, if so many more bytes would pass a limit. */
tally_status tally_media_check_room(const tally_media *media, int world_size, const char *name,
                                    size_t bytes, tally_error *error);

/* Adds whole attachments, or none if memory is short. */
tally_status tally_media_add(tally_media *media, tally_cursor attachments, tally_error *error);

/* Adds the open ones to a section, as the entry of its first rank. */
void tally_media_put(const tally_media *media, tally_buffer *out);

/* Forgets the open ones. */
void tally_media_clear(tally_media *media);

/* Whether the bytes are whole attachments. TALLY_FORMAT if not, or TALLY_NO_MEMORY. */
tally_status tally_check_attachments(tally_cursor attachments);

/* ---- What the ranks have given to a row: for each entry a varint rank, and its sized bytes ----
 */

/* After the tag. Gives TALLY_FORMAT or TALLY_NO_MEMORY. */
tally_status tally_media_combine(tally_buffer *given, int first_rank, tally_cursor *in);
void tally_media_encode(const tally_buffer *given, int first_rank, tally_buffer *out);

/* Adds them to a row in order of rank, with the tables of one name joined. False if memory is
 * short. */
bool tally_media_finalise(const tally_buffer *given, tally_attachments *row);

#endif
