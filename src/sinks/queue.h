/* What stands in for the run log when a run has no folder: rows and settings that wait in memory
 * for one sink. One thread offers and one takes. */
#ifndef TALLY_SINKS_QUEUE_H
#define TALLY_SINKS_QUEUE_H

#include "runlog/reader.h"

enum { TALLY_QUEUE_BYTES = 64 << 20 };

typedef struct tally_queue tally_queue;

/* It keeps the content of these kinds of attachment, and only lists the others. NULL if memory is
 * short. */
tally_queue *tally_queue_new(unsigned attachment_kinds);
/* Takes NULL. */
void tally_queue_free(tally_queue *queue);

/* False, with nothing added, if the queue is full or memory is short. */
bool tally_queue_offer_row(tally_queue *queue, const tally_row *row);
bool tally_queue_offer_config(tally_queue *queue, const tally_setting *settings, size_t count);

/* Lets tally_queue_next reach what has been offered so far. It must have given all that the last
 * call let through. */
void tally_queue_refill(tally_queue *queue);

/* As the calls of tally_log_reader. Only the last row's attachments can be fetched. */
tally_status tally_queue_next(tally_queue *queue, tally_entry *entry, tally_error *error);
tally_status tally_queue_fetch(const tally_queue *queue, const tally_attachment *listed,
                               tally_attachments *fetched, tally_error *error);
const tally_config *tally_queue_config(const tally_queue *queue);

#endif
