/* The sink that delivers a run to MLflow. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "base/number.h"
#include "base/structs.h"
#include "sinks/catalog.h"
#include "sinks/mlflow/artifacts.h"
#include "sinks/mlflow/copies.h"
#include "sinks/mlflow/keys.h"

/* A request may have 1,000,000 bytes. This leaves room for the point that crosses the line. */
enum { BATCH_BYTES = 990000 };

typedef struct mlflow_sink {
    tally_mlflow_api api;
    tally_mlflow_timeline last, last_of_parts;
    bool warned_of_config;
    bool is_leaving; /* Until the next start, nothing more is sent. */
    char note[TALLY_MLFLOW_NOTE_SIZE];

    tally_mlflow_artifacts artifacts;
    tally_mlflow_keys keys;
    bool in_doubt;       /* The server may have the next points already. */
    tally_names doubted; /* The logs whose points have been in doubt since the start. */
    tally_mlflow_stored stored;
    size_t max_bytes; /* Of a request. It shrinks if a gateway takes less than MLflow would. */
    size_t count;
    tally_mlflow_point points[TALLY_MLFLOW_BATCH_POINTS];
} mlflow_sink;

/* The whole history goes to another MLflow run. */
static void start_over(mlflow_sink *sink, const char *why) {
    tally_mlflow_api *api = &sink->api;
    tally_error warning;
    tally_set_error(&warning, TALLY_OK, 0, "MLflow at %s %s %s: the history is sent to another",
                    api->settings.address, why, api->run_id);
    tally_sink_warn(api->context, warning.message);
    tally_sink_start_over(api->context);
    sink->is_leaving = true;
}

/* Starts over if the run of that reply belongs to another copy of the folder. */
static tally_status leave_if_copy(mlflow_sink *sink, tally_reply run, tally_error *error) {
    bool must_yield = false;
    TALLY_TRY(tally_mlflow_check_copy(&sink->api, run, &must_yield, error));
    if (must_yield)
        start_over(sink, "follows another copy of this folder in the run");
    return TALLY_OK;
}

/* ---- Points go in batches within the server's limits, each point once ---- */

static void drop_first(mlflow_sink *sink, size_t count) {
    sink->count -= count;
    memmove(sink->points, sink->points + count, sink->count * sizeof *sink->points);
}

static tally_status drop_stored(mlflow_sink *sink, tally_error *error) {
    if (!sink->stored.asked && !sink->is_leaving) {
        TALLY_SCOPED(tally_reply_free) tally_reply run = {0};
        TALLY_TRY(tally_mlflow_get_run(&sink->api, &run, error));
        /* A copy that was opened at the same time may have delivered since the start. */
        TALLY_TRY(leave_if_copy(sink, run, error));
        TALLY_TRY(
            tally_mlflow_stored_read(&sink->stored, &sink->api, run, &sink->keys.keys, error));
    }
    size_t stored = sink->count;
    if (!sink->is_leaving)
        TALLY_TRY(tally_mlflow_count_stored(&sink->stored, &sink->api, &sink->keys.keys,
                                            sink->points, sink->count, &stored, error));
    drop_first(sink, stored);
    if (sink->count) {
        sink->in_doubt = false;
        tally_mlflow_stored_free(&sink->stored);
    }
    return TALLY_OK;
}

/* Gives how many points fit. The server answers 200 to a bare NaN or a step such as 3.0, and drops
 * the rest of the batch, so the types here matter. */
static size_t build_request(mlflow_sink *sink) {
    tally_mlflow_request_batch(&sink->api);
    tally_buffer *out = tally_mlflow_add_field(&sink->api, "metrics");
    size_t count = 0;
    do {
        const tally_mlflow_point *point = &sink->points[count];
        tally_put_text(out, count ? ",{\"key\":" : "[{\"key\":");
        tally_json_put_string(out, sink->keys.keys.texts[point->key]);
        tally_put_text(out, ",\"value\":");
        tally_json_put_value(out, tally_float(point->value));
        tally_put_text(out, ",\"timestamp\":");
        tally_put_value_text(out, tally_int(point->timestamp));
        tally_put_text(out, ",\"step\":");
        tally_put_value_text(out, tally_int(point->step));
        tally_put_u8(out, '}');
    } while (++count < sink->count && out->length < sink->max_bytes);
    tally_put_u8(out, ']');
    if (sink->points->sequence != TALLY_MLFLOW_NO_BOOKMARK)
        tally_mlflow_add_bookmark(&sink->api, &sink->points[count - 1]);
    return count;
}

/* Sends from the start of the batch, until one request succeeds or nothing is left. */
static tally_status send_some(mlflow_sink *sink, tally_error *error) {
    tally_mlflow_api *api = &sink->api;
    bool after_503 = false;
    for (int tries = 1;; tries++) {
        if (sink->in_doubt)
            TALLY_TRY(drop_stored(sink, error));
        if (!sink->count)
            return TALLY_OK;
        size_t count = build_request(sink);
        tally_status status = tally_mlflow_try(api, NULL, error);
        if (status == TALLY_OK) {
            if (sink->points->sequence != TALLY_MLFLOW_NO_BOOKMARK)
                api->own_bookmark_time = sink->points[count - 1].timestamp;
            drop_first(sink, count);
            api->stalled = false;
            tally_mlflow_report_progress(api);
            return TALLY_OK;
        }
        if (status == TALLY_INVALID && api->status == 413 && count > 1) {
            sink->max_bytes = api->body.length / 2;
            return TALLY_OK;
        }
        /* This is how some servers answer a NaN that a late, earlier try has just stored. */
        if (tries == 1 && tally_mlflow_failed_with(api, "BAD_REQUEST"))
            status = TALLY_IO;
        sink->in_doubt = tally_mlflow_may_have_landed(api, &after_503);
        if (!tally_mlflow_back_off(api, status, tries))
            return status;
    }
}

static tally_status send_batch(mlflow_sink *sink, tally_error *error) {
    TALLY_TRY(tally_mlflow_pairs_send(&sink->keys.unsent_tags, &sink->api, error));
    while (sink->count)
        TALLY_TRY(send_some(sink, error));
    return TALLY_OK;
}

/* Adds a point of the series `name`, whose key it fills in. A full batch is sent first. */
static tally_status add_point(mlflow_sink *sink, const char *name, tally_mlflow_point point,
                              tally_error *error) {
    if (sink->count == TALLY_MLFLOW_BATCH_POINTS)
        TALLY_TRY(send_batch(sink, error));
    TALLY_TRY(tally_mlflow_key_for(&sink->keys, &sink->api, name, name, &point.key, error));
    sink->points[sink->count++] = point;
    return TALLY_OK;
}

/* ---- The sink ---- */

#define TIMELINE " %" PRId64 " %" PRId64 " %" PRId64

static const char *write_note(mlflow_sink *sink) {
    const tally_mlflow_timeline *last = &sink->last, *parts = &sink->last_of_parts;
    snprintf(sink->note, sizeof sink->note, "%s" TIMELINE TIMELINE, sink->api.run_id, last->step,
             last->wall_time, last->timestamp, parts->step, parts->wall_time, parts->timestamp);
    return sink->note;
}

static void read_timeline(char **at, tally_mlflow_timeline *last) {
    last->step = strtoll(*at, at, 10);
    last->wall_time = strtoll(*at, at, 10);
    last->timestamp = strtoll(*at, at, 10);
}

static void read_note(mlflow_sink *sink, const char *note) {
    int id_length = (int)strcspn(note, " ");
    snprintf(sink->api.run_id, sizeof sink->api.run_id, "%.*s", id_length, note);
    char *at = (char *)note + id_length;
    read_timeline(&at, &sink->last);
    if (*at) /* The first release wrote only one. */
        read_timeline(&at, &sink->last_of_parts);
}

/* Tells the run what a failure means for the next try. */
static tally_status conclude(mlflow_sink *sink, tally_status status) {
    tally_mlflow_api *api = &sink->api;
    api->stalled |= status != TALLY_OK;
    if (status == TALLY_INVALID)
        tally_sink_give_up(api->context);
    else if (status != TALLY_OK && api->retry_after > 0)
        tally_sink_retry_after(api->context, api->retry_after);
    return status;
}

static tally_status open_sink(void *self, tally_sink_context *context, tally_error *error) {
    tally_mlflow_api *api = &((mlflow_sink *)self)->api;
    api->context = context;
    snprintf(api->identity, sizeof api->identity, "%s", context->run_id);
    TALLY_TRY(tally_jansson_load(&api->jansson, "the MLflow sink", error));
    return api->client.open(api->client.self, api->settings.uri, context, error);
}

static tally_status find_run(tally_mlflow_api *api, tally_reply *run, tally_error *error) {
    /* The first search may well find the run of the folder that this one is a copy of. */
    bool must_yield = true;
    for (int tries = 0; must_yield && tries < 2; tries++) {
        tally_reply_free(run);
        TALLY_TRY(tally_mlflow_find_run(api, error));
        TALLY_TRY(tally_mlflow_get_run(api, run, error));
        TALLY_TRY(tally_mlflow_check_copy(api, *run, &must_yield, error));
    }
    return TALLY_OK;
}

static tally_status continue_run(mlflow_sink *sink, tally_reply *run, tally_error *error) {
    tally_status status = tally_mlflow_get_run(&sink->api, run, error);
    if (!tally_mlflow_failed_with(&sink->api, "RESOURCE_DOES_NOT_EXIST"))
        return status == TALLY_OK ? leave_if_copy(sink, *run, error) : status;
    start_over(sink, "no longer has the run");
    return TALLY_OK;
}

static tally_status attach(mlflow_sink *sink, const char *note, tally_error *error) {
    tally_mlflow_api *api = &sink->api;
    sink->last = sink->last_of_parts = (tally_mlflow_timeline){.timestamp = -1};
    sink->is_leaving = false;
    if (note)
        read_note(sink, note);
    api->own_bookmark_time = sink->last.timestamp;
    TALLY_SCOPED(tally_reply_free) tally_reply run = {0};
    TALLY_TRY(note ? continue_run(sink, &run, error) : find_run(api, &run, error));
    if (sink->is_leaving)
        return TALLY_OK;
    if (!note)
        TALLY_TRY(tally_sink_keep_note(api->context, write_note(sink), error));
    tally_mlflow_stored_free(&sink->stored);
    tally_names_free(&sink->doubted);
    sink->in_doubt = true;
    sink->count = 0;
    TALLY_TRY(tally_mlflow_artifacts_locate(&sink->artifacts, api, run, error));
    TALLY_TRY(tally_mlflow_keys_load(&sink->keys, run, "metrics", 0, error));
    return api->context->live ? tally_mlflow_set_running(api, run, error) : TALLY_OK;
}

static tally_status start(void *self, const char *note, tally_error *error) {
    return conclude(self, attach(self, note, error));
}

/* A server that refuses a param must not cost the metrics too. */
static tally_status write_config(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    mlflow_sink *sink = self;
    tally_mlflow_api *api = &sink->api;
    tally_error failure = {0};
    tally_status status = tally_mlflow_send_config(&sink->api, settings, count, &failure);
    if (status == TALLY_OK)
        return TALLY_OK;
    if (status != TALLY_INVALID || (api->status != 400 && api->status != 413))
        return conclude(sink, tally_fail(error, status, "%s", failure.message));
    tally_set_error(&failure, status, 0, "MLflow at %s lacks some of the config: %s",
                    api->settings.address, failure.message);
    if (!sink->warned_of_config)
        tally_sink_warn(api->context, failure.message);
    sink->warned_of_config = true;
    return TALLY_OK;
}

/* If the position was lost, the server may have the first points of each log. */
static tally_status doubt_once(mlflow_sink *sink, const char *part, tally_error *error) {
    size_t known = sink->doubted.count;
    if (tally_names_add(&sink->doubted, part, strlen(part)) == TALLY_NO_NAME)
        return tally_fail_memory(error);
    sink->in_doubt |= sink->doubted.count > known;
    return TALLY_OK;
}

/* A batch has the points of one log, since the sink is saved between those of two. */
static tally_status add_row(mlflow_sink *sink, const tally_row *row, tally_error *error) {
    if (row->attachment_count && !sink->is_leaving)
        TALLY_TRY(tally_mlflow_send_attachments(&sink->artifacts, &sink->api, row, error));
    if (!row->count)
        return TALLY_OK;
    const char *part = sink->api.context->part;
    if (!sink->count)
        TALLY_TRY(doubt_once(sink, part ? part : TALLY_RUN_LOG_NAME, error));
    tally_mlflow_point point = {
        .step = row->step,
        .timestamp = tally_mlflow_next_timestamp(part ? &sink->last_of_parts : &sink->last, row),
        .sequence = part ? TALLY_MLFLOW_NO_BOOKMARK : row->sequence};
    for (; point.index < row->count; point.index++) {
        const tally_point *source = &row->points[point.index];
        point.value = tally_to_double(source->value);
        TALLY_TRY(add_point(sink, source->name, point, error));
    }
    point.value = (double)row->epoch;
    if (!part)
        TALLY_TRY(add_point(sink, "epoch", point, error));
    /* A batch that ends with a row moves the saved position, so end it if the next may not fit. */
    if (sink->count + row->count >= TALLY_MLFLOW_BATCH_POINTS)
        tally_sink_save_soon(sink->api.context);
    return TALLY_OK;
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    return conclude(self, add_row(self, row, error));
}

static tally_status save(void *self, const char **note, tally_error *error) {
    mlflow_sink *sink = self;
    TALLY_TRY(conclude(sink, send_batch(sink, error)));
    *note = write_note(sink);
    return TALLY_OK;
}

static tally_status finish(void *self, tally_outcome outcome, tally_error *error) {
    mlflow_sink *sink = self;
    return conclude(sink, tally_mlflow_set_ended(&sink->api, outcome, error));
}

static void release(void *self) {
    mlflow_sink *sink = self;
    tally_buffer_free(&sink->artifacts.root);
    tally_mlflow_keys_free(&sink->keys);
    tally_names_free(&sink->doubted);
    tally_mlflow_stored_free(&sink->stored);
    if (sink->api.client.release)
        sink->api.client.release(sink->api.client.self);
    tally_mlflow_settings_free(&sink->api.settings);
    tally_buffer_free(&sink->api.path);
    tally_buffer_free(&sink->api.body);
    free(sink);
}

static tally_status configure(tally_mlflow_api *api, const char *uri, tally_error *error) {
    TALLY_TRY(tally_mlflow_settings_read(&api->settings, uri, error));
    api->is_callers_client = api->client.call != NULL;
    if (api->is_callers_client)
        return TALLY_OK;
    if (tally_mlflow_needs_client(uri))
        return tally_fail(
            error, TALLY_UNSUPPORTED,
            "MLflow at %s needs MLflow's Python client, as does all but http and "
            "https without an authentication plug-in: open the run from Python with "
            "this sink, use `steptally sync`, or put `mlflow server` in front of the store",
            api->settings.address);
    return tally_mlflow_http_client(&api->settings, &api->client, error);
}

tally_status tally_mlflow_client_sink(const char *uri, const tally_mlflow_client *client,
                                      tally_sink *sink, tally_error *error) {
    mlflow_sink *self = calloc(1, sizeof *self);
    if (!self) {
        if (client->release)
            client->release(client->self);
        return tally_fail_memory(error);
    }
    self->max_bytes = BATCH_BYTES;
    /* The first release did not look at the size, so a program may have left it 0. */
    tally_copy_fields(&self->api.client, sizeof *client, client,
                      TALLY_IS_SIZED(client) ? client->size : TALLY_FIRST_SIZE(client));
    tally_status status = configure(&self->api, uri, error);
    if (status != TALLY_OK) {
        release(self);
        return status;
    }
    /* The caller does not set the size, so only the fields that every release has are written. */
    tally_sink made = {
        .size = TALLY_FIRST_SIZE(sink),
        .name = self->api.settings.sink_name,
        .self = self,
        .durable = true,
        .open = open_sink,
        .start = start,
        .write_config = write_config,
        .write_row = write_row,
        .save = save,
        .finish = finish,
        .release = release,
    };
    memcpy(sink, &made, made.size);
    return TALLY_OK;
}

tally_status tally_mlflow_sink(const char *uri, tally_sink *sink, tally_error *error) {
    *sink = (tally_sink){0};
    TALLY_TRY(tally_mlflow_client_sink(uri, &(tally_mlflow_client){0}, sink, error));
    sink->size = sizeof *sink;
    sink->attachment_kinds = TALLY_ALL_ATTACHMENTS; /* A caller's client may not know how. */
    return TALLY_OK;
}
