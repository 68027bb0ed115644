/* The sink that delivers a run to W&B, whose SDK only Python can call.
 *
 * Importing the SDK and starting a run hook stdout, sys.exit and the interpreter's exit, where the
 * SDK waits for its server without limit. So the sink's own W&B run lives in a worker process,
 * which can hang or die alone. Only a run that the program has started is written to from within
 * the job. Both answer the requests of messages.h, in python/steptally/_wandb.
 *
 * A row counts as delivered once the SDK has it. The next delivery online names the folder of any
 * that it did not upload. WANDB_NAME and WANDB_RUN_ID replace the folder's name and the run's id,
 * and naming another project sends the whole history there. */
#ifndef TALLY_SINKS_WANDB_SINK_H
#define TALLY_SINKS_WANDB_SINK_H

#include "base/buffer.h"
#include "steptally/sink.h"

typedef struct tally_wandb_client {
    void *self; /* Passed to the functions below. */
    /* As in tally_sink. It adds the worker's command and its environment, each word or NAME=VALUE
     * with a NUL after it. */
    tally_status (*open)(void *self, const tally_sink_context *context, tally_buffer *command,
                         tally_buffer *environment, tally_error *error);
    /* On the sink's thread: adds the reply of the program's own W&B run. */
    tally_status (*call)(void *self, const tally_buffer *request, tally_buffer *reply,
                         tally_error *error);
    void (*release)(void *self); /* As in tally_sink. */
} tally_wandb_client;

/* Fills `sink`. `project` may be "". It copies `client` and releases it, also on failure. */
tally_status tally_wandb_sink(const char *project, const tally_wandb_client *client,
                              tally_sink *sink, tally_error *error);

#endif
