#include "sinks/mlflow/sink.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/structs.h"
#include "sinks/mlflow/batch.h"
#include "sinks/mlflow/http.h"
#include "sinks/mlflow/params.h"

/* The last row's times, in milliseconds. It is saved in the note, so that a row which is given
 * again gets the same timestamp. */
typedef struct timeline {
    int64_t step;
    int64_t wall_time;
    int64_t timestamp;
} timeline;

typedef struct mlflow_sink {
    tally_mlflow_remote remote;
    tally_mlflow_batch batch;
    timeline last;
    bool warned_of_config;
    char note[TALLY_MLFLOW_ID_SIZE + 3 * sizeof " -9223372036854775808"];
} mlflow_sink;

/* SQL stores order by timestamp and step, and merge equal points. So a row that neither its time
 * nor its step puts after the last one moves on by a millisecond. */
static int64_t next_timestamp(timeline *last, const tally_row *row) {
    int64_t wall_time = tally_mlflow_time(row->wall_time), timestamp = wall_time;
    if (wall_time >= last->wall_time && wall_time <= last->timestamp)
        timestamp = last->timestamp + (row->step <= last->step);
    *last = (timeline){row->step, wall_time, timestamp};
    return timestamp;
}

static const char *write_note(mlflow_sink *sink) {
    snprintf(sink->note, sizeof sink->note, "%s %" PRId64 " %" PRId64 " %" PRId64,
             sink->remote.run_id, sink->last.step, sink->last.wall_time, sink->last.timestamp);
    return sink->note;
}

static void read_note(mlflow_sink *sink, const char *note) {
    int id_length = (int)strcspn(note, " ");
    snprintf(sink->remote.run_id, sizeof sink->remote.run_id, "%.*s", id_length, note);
    char *at = NULL;
    sink->last.step = strtoll(note + id_length, &at, 10);
    sink->last.wall_time = strtoll(at, &at, 10);
    sink->last.timestamp = strtoll(at, &at, 10);
}

/* Tells the run what a failure means for the next try. */
static tally_status conclude(mlflow_sink *sink, tally_status status) {
    tally_mlflow_api *api = &sink->remote.api;
    api->stalled |= status != TALLY_OK;
    if (status == TALLY_INVALID)
        tally_sink_give_up(api->context);
    else if (status != TALLY_OK && api->retry_after > 0)
        tally_sink_retry_after(api->context, api->retry_after);
    return status;
}

static tally_status open_sink(void *self, tally_sink_context *context, tally_error *error) {
    tally_mlflow_api *api = &((mlflow_sink *)self)->remote.api;
    api->context = context;
    TALLY_TRY(tally_jansson_load(&api->jansson, "the MLflow sink", error));
    return api->client.open(api->client.self, api->settings.uri, context, error);
}

static void start_over(mlflow_sink *sink) {
    tally_mlflow_api *api = &sink->remote.api;
    tally_error warning;
    tally_set_error(&warning, TALLY_OK, 0,
                    "MLflow at %s no longer has the run %s: the history is sent to another",
                    api->settings.address, sink->remote.run_id);
    tally_sink_warn(api->context, warning.message);
    tally_sink_start_over(api->context);
}

static tally_status attach(mlflow_sink *sink, const char *note, tally_error *error) {
    tally_mlflow_remote *remote = &sink->remote;
    sink->last = (timeline){.timestamp = -1};
    if (note)
        read_note(sink, note);
    else
        TALLY_TRY(tally_mlflow_find_run(remote, error));

    tally_reply run = {0};
    tally_status status = tally_mlflow_get_run(remote, &run, error);
    if (note && tally_mlflow_failed_with(&remote->api, "RESOURCE_DOES_NOT_EXIST")) {
        start_over(sink);
        return TALLY_OK;
    }
    if (status == TALLY_OK && !note)
        status = tally_sink_keep_note(remote->api.context, write_note(sink), error);
    if (status == TALLY_OK)
        status = tally_mlflow_batch_start(&sink->batch, run, error);
    if (status == TALLY_OK && remote->api.context->live)
        status = tally_mlflow_set_running(remote, run, error);
    tally_reply_free(&run);
    return status;
}

static tally_status start(void *self, const char *note, tally_error *error) {
    return conclude(self, attach(self, note, error));
}

/* A server that refuses a param must not cost the metrics too. */
static tally_status write_config(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error) {
    mlflow_sink *sink = self;
    tally_mlflow_api *api = &sink->remote.api;
    tally_error failure = {0};
    tally_status status = tally_mlflow_send_config(&sink->remote, settings, count, &failure);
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

static tally_status add_row(mlflow_sink *sink, const tally_row *row, tally_error *error) {
    tally_mlflow_point point = {.step = row->step,
                                .timestamp = next_timestamp(&sink->last, row),
                                .sequence = row->sequence};
    for (; point.index < row->count; point.index++) {
        const tally_point *source = &row->points[point.index];
        point.value = tally_to_double(source->value);
        TALLY_TRY(tally_mlflow_batch_add(&sink->batch, &sink->remote, source->name, point, error));
    }
    point.value = (double)row->epoch;
    TALLY_TRY(tally_mlflow_batch_add(&sink->batch, &sink->remote, "epoch", point, error));
    /* A batch that ends with a row moves the saved position, so end it if the next may not fit. */
    if (sink->batch.count + row->count >= TALLY_MLFLOW_BATCH_POINTS)
        tally_sink_save_soon(sink->remote.api.context);
    return TALLY_OK;
}

static tally_status write_row(void *self, const tally_row *row, tally_error *error) {
    return conclude(self, add_row(self, row, error));
}

static tally_status save(void *self, const char **note, tally_error *error) {
    mlflow_sink *sink = self;
    TALLY_TRY(conclude(sink, tally_mlflow_batch_send(&sink->batch, &sink->remote, error)));
    *note = write_note(sink);
    return TALLY_OK;
}

static tally_status finish(void *self, tally_outcome outcome, tally_error *error) {
    mlflow_sink *sink = self;
    return conclude(sink, tally_mlflow_set_ended(&sink->remote, outcome, error));
}

static void release(void *self) {
    mlflow_sink *sink = self;
    tally_mlflow_batch_free(&sink->batch);
    tally_mlflow_api_free(&sink->remote.api);
    free(sink);
}

static tally_status configure(tally_mlflow_api *api, const char *uri, tally_error *error) {
    TALLY_TRY(tally_mlflow_settings_read(&api->settings, uri, error));
    if (api->client.call)
        return TALLY_OK;
    if (tally_mlflow_needs_client(uri))
        return tally_fail(error, TALLY_UNSUPPORTED,
                          "MLflow at %s needs MLflow's Python client, as does all but http and "
                          "https without an authentication plug-in: open the run from Python with "
                          "this sink, or put `mlflow server` in front of the store",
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
    /* The first release did not look at the size, so a program may have left it 0. */
    tally_copy_fields(&self->remote.api.client, sizeof *client, client,
                      TALLY_IS_SIZED(client) ? client->size : TALLY_FIRST_SIZE(client));
    tally_status status = configure(&self->remote.api, uri, error);
    if (status != TALLY_OK) {
        release(self);
        return status;
    }
    /* The caller does not set the size, so only the fields that every release has are written. */
    tally_sink made = {
        .size = TALLY_FIRST_SIZE(sink),
        .name = self->remote.api.settings.sink_name,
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
    return tally_mlflow_client_sink(uri, &(tally_mlflow_client){0}, sink, error);
}
