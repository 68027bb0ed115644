/* What the W&B sink and its Python side say to each other.
 *
 * A request is a line of JSON, whose "call" is one of
 *
 *     open     "id", "entity", "project", "dir", "config" or "", "is_new", "is_guest", "is_live"
 *     send     "config" or null, "skip",
 *              "rows": [{"step", perhaps "epoch", "wall_time", "points", "attachments"}]
 *     finish   "exit_code"
 *
 * A config and a table come as a string of JSON: a C program may have given any text as JSON, which
 * must not spoil the rest. A reply is a line of the fields below, with tabs between them. */
#ifndef TALLY_SINKS_WANDB_MESSAGES_H
#define TALLY_SINKS_WANDB_MESSAGES_H

#include "sinks/wandb/note.h"
#include "steptally/sink.h"

enum { TALLY_WANDB_MAX_BINS = 512 };

typedef enum tally_wandb_result {
    TALLY_WANDB_DONE = 'd',
    TALLY_WANDB_FAILED = 'f',
    TALLY_WANDB_REFUSED = 'r', /* Trying again cannot help. */
    TALLY_WANDB_GONE = 'g',    /* There is no W&B run, or no longer. */
    TALLY_WANDB_NUMBERED = 'n' /* The program gives `step=`, so our rows would displace its own. */
} tally_wandb_result;

typedef struct tally_wandb_reply {
    tally_wandb_result result;
    size_t taken; /* How many of the request's rows the SDK has, whatever the result. */
    char reason[800];
    tally_wandb_address address;
    bool is_online;
    char folder[TALLY_WANDB_PATH_SIZE];
    const char *warnings; /* The remaining fields. */
} tally_wandb_reply;

void tally_wandb_put_open(tally_buffer *out, const tally_wandb_note *note,
                          const tally_sink_context *context, const tally_buffer *config);
/* Adds to the `rows` of a request to send. */
void tally_wandb_put_row(tally_buffer *rows, const tally_row *row, bool with_epoch);
/* `config` may be NULL. The first `skip` rows are not to be logged. */
void tally_wandb_put_send(tally_buffer *out, const tally_buffer *config, const tally_buffer *rows,
                          size_t skip);
void tally_wandb_put_finish(tally_buffer *out, int exit_code);

/* `line` must outlast the reply. */
void tally_wandb_reply_read(tally_wandb_reply *reply, const char *line);

#endif
