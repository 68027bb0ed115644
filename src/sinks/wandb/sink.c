#include "sinks/wandb/sink.h"

#include <stdio.h>

#include "base/array.h"
#include "base/crc32c.h"
#include "formats/json_writer.h"
#include "runlog/glance.h"
#include "sinks/wandb/messages.h"
#include "sinks/wandb/worker.h"

/* The position is saved after each batch, so a kill repeats at most this many rows. */
enum { BATCH_ROWS = 256, BATCH_BYTES = 1 << 18, MAX_PROJECT_CHARACTERS = 128 };

typedef enum link_kind { UNLINKED, TO_WORKER, TO_PROGRAM } link_kind;

typedef struct row_identity {
    int64_t sequence;
    double wall_time;
} row_identity;

typedef struct wandb_sink {
    tally_wandb_client client;
    tally_wandb_worker worker;
    tally_sink_context *context;
    char project[TALLY_WANDB_NAME_SIZE]; /* From the sink's name, or "". */

    tally_wandb_note note;
    link_kind link;  /* Who has the note's W&B run open. */
    bool is_online;  /* Of that run. */
    bool is_leaving; /* For another W&B run. Nothing is sent until its note is saved. */

    tally_buffer config; /* As JSON; empty if the run has none. */
    uint32_t config_checksum;
    tally_buffer rows; /* The batch. */
    size_t sent_rows;  /* Of those, by a request that failed half way. */
    /* The rows since the saved position. The SDK has the first `taken`, so they are left out when a
     * failure makes them come again. */
    row_identity *identities;
    size_t row_count, row_capacity, taken;
    bool is_saved; /* `save` has succeeded, and no start has followed. */

    tally_buffer request, reply_line, note_text;
    tally_wandb_reply reply;
} wandb_sink;

/* ---- Calls ---- */

static void unlink_run(wandb_sink *sink) {
    tally_wandb_worker_stop(&sink->worker, sink->context, sink->link == TO_WORKER);
    sink->link = UNLINKED;
}

/* Sends the request, and empties it. Any reply is TALLY_OK. */
static tally_status call(wandb_sink *sink, link_kind link, tally_error *error) {
    tally_buffer *request = &sink->request, *line = &sink->reply_line;
    tally_buffer_clear(line);
    tally_status status;
    if (request->failed)
        status = tally_fail_memory(error);
    else if (link == TO_PROGRAM)
        status = sink->client.call(sink->client.self, request, line, error);
    else if ((status = tally_wandb_worker_call(&sink->worker, sink->context, request, line, error)))
        unlink_run(sink);
    tally_buffer_recycle(request, BATCH_BYTES);
    TALLY_TRY(status);
    const char *text = tally_buffer_text(line);
    if (!text)
        return tally_fail_memory(error);
    tally_wandb_reply_read(&sink->reply, text);
    for (const char *at = sink->reply.warnings; *at;) {
        char warning[1024];
        tally_wandb_take_field(&at, warning, sizeof warning);
        tally_sink_warn(sink->context, warning);
    }
    return TALLY_OK;
}

static tally_status judge_reply(wandb_sink *sink, tally_error *error) {
    if (sink->reply.result == TALLY_WANDB_DONE)
        return TALLY_OK;
    if (sink->reply.result == TALLY_WANDB_REFUSED)
        tally_sink_give_up(sink->context);
    if (sink->reply.result == TALLY_WANDB_GONE)
        unlink_run(sink);
    return tally_fail(error, TALLY_IO, "%s", sink->reply.reason);
}

/* ---- Which W&B run ---- */

static tally_status keep_note(wandb_sink *sink, tally_error *error) {
    const char *text = tally_wandb_note_write(&sink->note, &sink->note_text);
    return text ? tally_sink_keep_note(sink->context, text, error) : tally_fail_memory(error);
}

static void fill_name(char name[static TALLY_WANDB_NAME_SIZE], const char *first,
                      const char *second) {
    const char *text = *first ? first : second;
    tally_wandb_take_field(&text, name, TALLY_WANDB_NAME_SIZE);
}

/* The variables are noted now, since a later `steptally sync` may lack them. */
static void choose_new_run(wandb_sink *sink, tally_wandb_owner owner) {
    const tally_wandb_worker *worker = &sink->worker;
    sink->note = (tally_wandb_note){.owner = owner, .exit_code = TALLY_WANDB_NOT_ENDED};
    tally_wandb_address *address = &sink->note.address;
    fill_name(sink->note.named_project, sink->project, "");
    fill_name(address->id, tally_wandb_worker_variable(worker, "WANDB_RUN_ID"),
              sink->context->run_id);
    if (owner == TALLY_WANDB_APART) /* The program's run may have either of those ids. */
        snprintf(address->id, sizeof address->id, "%s-apart", sink->context->run_id);
    fill_name(address->entity, tally_wandb_worker_variable(worker, "WANDB_ENTITY"), "");
    fill_name(address->project, sink->project,
              tally_wandb_worker_variable(worker, "WANDB_PROJECT"));
}

/* The whole history goes to the W&B run that the note now names. */
static void start_over(wandb_sink *sink) {
    tally_sink_start_over(sink->context);
    sink->is_leaving = true;
    sink->taken = 0;
}

static void step_aside(wandb_sink *sink) {
    tally_sink_warn(sink->context,
                    "the program gives step= to its W&B run, and W&B would drop those rows after "
                    "ours, so the sink \"wandb\" has a W&B run of its own; to share one, log the "
                    "step as an ordinary key");
    choose_new_run(sink, TALLY_WANDB_APART);
    fill_name(sink->note.address.entity, sink->reply.address.entity, "");
    fill_name(sink->note.address.project, sink->project, sink->reply.address.project);
    sink->link = UNLINKED;
    start_over(sink);
}

static tally_status join_program(wandb_sink *sink, tally_error *error) {
    tally_wandb_put_open(&sink->request, &sink->note, sink->context, &sink->config);
    TALLY_TRY(call(sink, TO_PROGRAM, error));
    if (sink->reply.result == TALLY_WANDB_GONE)
        return TALLY_OK;
    TALLY_TRY(judge_reply(sink, error));
    if (strcmp(sink->reply.address.id, sink->note.address.id) != 0)
        start_over(sink);
    sink->note = (tally_wandb_note){.owner = TALLY_WANDB_PROGRAMS,
                                    .exit_code = TALLY_WANDB_NOT_ENDED,
                                    .address = sink->reply.address};
    sink->link = TO_PROGRAM;
    return TALLY_OK;
}

static tally_status open_in_worker(wandb_sink *sink, tally_error *error) {
    tally_wandb_note *note = &sink->note;
    tally_wandb_put_open(&sink->request, note, sink->context, &sink->config);
    TALLY_TRY(call(sink, TO_WORKER, error));
    TALLY_TRY(judge_reply(sink, error));
    sink->link = TO_WORKER;
    sink->is_online = sink->reply.is_online;
    if (sink->is_online && *note->unconfirmed) {
        tally_error warning;
        tally_set_error(&warning, TALLY_OK, 0,
                        "W&B may lack rows that its SDK took earlier, and was not seen to upload; "
                        "if so, send them with `wandb sync %s`",
                        note->unconfirmed);
        tally_sink_warn(sink->context, warning.message);
    }
    note->address = sink->reply.address;
    note->exit_code = TALLY_WANDB_NOT_ENDED;
    note->config_checksum = 0;
    memcpy(note->unconfirmed, sink->reply.folder, sizeof note->unconfirmed);
    return TALLY_OK;
}

/* Put off until there is something to send: a trainer may start its W&B run after our opening. */
static tally_status link_run(wandb_sink *sink, tally_error *error) {
    if (sink->link)
        return TALLY_OK;
    if (sink->context->live && sink->note.owner != TALLY_WANDB_APART)
        TALLY_TRY(join_program(sink, error));
    if (!sink->link)
        TALLY_TRY(open_in_worker(sink, error));
    /* The saved position still belongs to the old note. */
    return sink->is_leaving ? TALLY_OK : keep_note(sink, error);
}

/* ---- The sink ---- */

static tally_status open_sink(void *self, tally_sink_context *context, tally_error *error) {
    wandb_sink *sink = self;
    tally_wandb_worker *worker = &sink->worker;
    sink->context = context;
    TALLY_TRY(sink->client.open(sink->client.self, context, &worker->command, &worker->environment,
                                error));
    return worker->command.failed || worker->environment.failed ? tally_fail_memory(error)
                                                                : TALLY_OK;
}

/* While a part stood down, another process may have taken the sink to another W&B run. */
static void continue_from(wandb_sink *sink, const char *text) {
    tally_wandb_note saved;
    tally_wandb_note_read(&saved, text);
    if (sink->link && strcmp(saved.address.id, sink->note.address.id) == 0 &&
        strcmp(saved.named_project, sink->note.named_project) == 0)
        return; /* Ours is as new, or newer. */
    unlink_run(sink);
    sink->note = saved;
    bool has_moved = *sink->project && saved.owner != TALLY_WANDB_PROGRAMS &&
                     strcmp(sink->project, saved.address.project) != 0 &&
                     strcmp(sink->project, saved.named_project) != 0;
    if (has_moved) {
        choose_new_run(sink, TALLY_WANDB_OURS);
        start_over(sink);
    }
}

static tally_status start(void *self, const char *note, tally_error *error) {
    wandb_sink *sink = self;
    tally_buffer_clear(&sink->rows);
    sink->row_count = sink->taken;
    sink->sent_rows = 0;
    sink->is_saved = false;
    if (note) {
        if (sink->is_leaving) /* The new note could not be saved. */
            start_over(sink);
        else
            continue_from(sink, note);
        return TALLY_OK;
    }
    if (!sink->is_leaving && !sink->link)
        choose_new_run(sink, TALLY_WANDB_OURS);
    TALLY_TRY(keep_note(sink, error));
    sink->is_leaving = false;
    return TALLY_OK;
}

static tally_status write_config(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    wandb_sink *sink = self;
    tally_buffer_clear(&sink->config);
    tally_json_put_config(&sink->config, settings, count);
    sink->config_checksum = tally_crc32c(0, sink->config.data, sink->config.length);
    return sink->config.failed ? tally_fail_memory(error) : TALLY_OK;
}

static bool was_taken(const wandb_sink *sink, const tally_row *row) {
    for (size_t index = 0; index < sink->taken; index++)
        if (sink->identities[index].sequence == row->sequence &&
            sink->identities[index].wall_time == row->wall_time)
            return true;
    return false;
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    wandb_sink *sink = self;
    if (sink->is_saved)
        sink->row_count = sink->taken = 0;
    sink->is_saved = false;
    if (was_taken(sink, row))
        return TALLY_OK;
    tally_wandb_put_row(&sink->rows, row, !sink->context->part);
    if (sink->rows.failed ||
        !TALLY_RESERVE(sink->identities, sink->row_capacity, sink->row_count + 1))
        return tally_fail_memory(error);
    sink->identities[sink->row_count++] = (row_identity){row->sequence, row->wall_time};
    if (sink->row_count >= BATCH_ROWS || sink->rows.length >= BATCH_BYTES)
        tally_sink_save_soon(sink->context);
    return TALLY_OK;
}

static bool is_config_due(const wandb_sink *sink) {
    return sink->config.length && sink->config_checksum != sink->note.config_checksum;
}

static tally_status offer_batch(wandb_sink *sink, tally_error *error) {
    TALLY_TRY(link_run(sink, error));
    if (sink->is_leaving)
        return TALLY_OK;
    tally_wandb_put_send(&sink->request, is_config_due(sink) ? &sink->config : NULL, &sink->rows,
                         sink->sent_rows);
    TALLY_TRY(call(sink, sink->link, error));
    sink->taken += sink->reply.taken;
    sink->sent_rows += sink->reply.taken;
    if (sink->reply.taken)
        tally_sink_report_progress(sink->context);
    if (sink->reply.result == TALLY_WANDB_NUMBERED)
        step_aside(sink);
    return TALLY_OK;
}

static tally_status send_batch(wandb_sink *sink, tally_error *error) {
    TALLY_TRY(offer_batch(sink, error));
    /* A program may well finish its W&B run first. The worker then continues that run. */
    if (sink->link == TO_PROGRAM && sink->reply.result == TALLY_WANDB_GONE) {
        unlink_run(sink);
        TALLY_TRY(offer_batch(sink, error));
    }
    if (sink->is_leaving)
        return TALLY_OK;
    TALLY_TRY(judge_reply(sink, error));
    sink->note.config_checksum = sink->config_checksum;
    tally_buffer_recycle(&sink->rows, BATCH_BYTES);
    sink->sent_rows = 0;
    return TALLY_OK;
}

static tally_status save(void *self, const char **note, tally_error *error) {
    wandb_sink *sink = self;
    if (!sink->is_leaving && (sink->rows.length || (sink->link && is_config_due(sink))))
        TALLY_TRY(send_batch(sink, error));
    *note = tally_wandb_note_write(&sink->note, &sink->note_text);
    sink->is_saved = true;
    return *note ? TALLY_OK : tally_fail_memory(error);
}

/* To `steptally sync`, a run that was killed has the outcome of one that was closed at exit. */
static tally_status find_exit_code(const tally_sink_context *context, tally_outcome outcome,
                                   int *exit_code, tally_error *error) {
    *exit_code = outcome == TALLY_FAILED;
    if (outcome != TALLY_EXITED || context->live)
        return TALLY_OK;
    tally_glance run;
    TALLY_TRY(tally_glance_at(context->dir, &run, error));
    *exit_code = run.state == TALLY_STATE_KILLED;
    return TALLY_OK;
}

static tally_status finish(void *self, tally_outcome outcome, tally_error *error) {
    wandb_sink *sink = self;
    tally_wandb_note *note = &sink->note;
    int exit_code;
    TALLY_TRY(find_exit_code(sink->context, outcome, &exit_code, error));
    bool has_ended = note->owner == TALLY_WANDB_PROGRAMS || note->exit_code == exit_code;
    if (is_config_due(sink) || (!sink->link && !has_ended))
        TALLY_TRY(send_batch(sink, error));
    if (sink->is_leaving)
        return TALLY_OK;
    if (sink->link == TO_WORKER) {
        tally_wandb_put_finish(&sink->request, exit_code);
        TALLY_TRY(call(sink, TO_WORKER, error));
        TALLY_TRY(judge_reply(sink, error));
        unlink_run(sink);
        note->exit_code = exit_code;
        if (sink->is_online)
            *note->unconfirmed = '\0';
    }
    return keep_note(sink, error);
}

static void release(void *self) {
    wandb_sink *sink = self;
    unlink_run(sink);
    sink->client.release(sink->client.self);
    tally_buffer *const buffers[] = {
        &sink->worker.command, &sink->worker.environment, &sink->config,    &sink->rows,
        &sink->request,        &sink->reply_line,         &sink->note_text, NULL};
    for (tally_buffer *const *buffer = buffers; *buffer; buffer++)
        tally_buffer_free(*buffer);
    free(sink->identities);
    free(sink);
}

/* W&B's own rule, checked here so that the opening fails and not the sink. */
static tally_status check_project(const char *project, tally_error *error) {
    size_t characters = 0;
    for (const char *at = project; *at; at++)
        characters += ((uint8_t)*at & 0xC0) != 0x80;
    if (characters <= MAX_PROJECT_CHARACTERS && !strpbrk(project, "/\\#?%:\t\n"))
        return TALLY_OK;
    return tally_fail(error, TALLY_INVALID,
                      "the project in \"wandb:PROJECT\" has at most %d characters, and none of "
                      "/ \\ # ? %% :, a tab or a line break; a team goes in WANDB_ENTITY",
                      MAX_PROJECT_CHARACTERS);
}

tally_status tally_wandb_sink(const char *project, const tally_wandb_client *client,
                              tally_sink *sink, tally_error *error) {
    tally_status status = check_project(project, error);
    wandb_sink *self = status == TALLY_OK ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        client->release(client->self);
        return status == TALLY_OK ? tally_fail_memory(error) : status;
    }
    self->client = *client;
    fill_name(self->project, project, "");
    /* One name for every project, so that `--to wandb` continues what "wandb:PROJECT" began. */
    *sink = (tally_sink){.size = sizeof *sink,
                         .name = "wandb",
                         .self = self,
                         .durable = true,
                         .open = open_sink,
                         .start = start,
                         .write_config = write_config,
                         .write_row = write_row,
                         .save = save,
                         .finish = finish,
                         .release = release,
                         .attachment_kinds = TALLY_ALL_ATTACHMENTS};
    return TALLY_OK;
}
