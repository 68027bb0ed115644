/* The process in which the W&B sink's SDK runs. It answers each line on its standard input, a
 * socket, with a line. It has a session of its own, so Ctrl-C does not reach it, and none of the
 * job's output, so a reader of that does not wait for it. */
#ifndef TALLY_SINKS_WANDB_WORKER_H
#define TALLY_SINKS_WANDB_WORKER_H

#include <sys/types.h>

#include "base/buffer.h"
#include "steptally/sink.h"

/* All zeros at first. Its owner fills and frees the two buffers, as in tally_wandb_client. */
typedef struct tally_wandb_worker {
    tally_buffer command, environment;
    pid_t pid; /* 0 if none runs. */
    int socket;
} tally_wandb_worker;

/* The variable as the worker will see it, or "". */
const char *tally_wandb_worker_variable(const tally_wandb_worker *worker, const char *name);

/* Starts the process if none runs, and adds its reply. Fails soon after the sink is abandoned. */
tally_status tally_wandb_worker_call(tally_wandb_worker *worker, const tally_sink_context *context,
                                     const tally_buffer *request, tally_buffer *reply,
                                     tally_error *error);

/* Hangs up, and waits for the process to end, unless the sink is abandoned. One that `has_rows` is
 * then left to upload them, within a time limit of its own. Any other is then killed. */
void tally_wandb_worker_stop(tally_wandb_worker *worker, const tally_sink_context *context,
                             bool has_rows);

#endif
