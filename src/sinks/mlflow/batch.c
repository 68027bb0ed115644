#include "sinks/mlflow/batch.h"

#include "base/number.h"
#include "formats/json_writer.h"

/* A request may have 1,000,000 bytes. This leaves room for the point that crosses the line. */
enum { BATCH_BYTES = 990000 };

tally_status tally_mlflow_batch_start(tally_mlflow_batch *batch, tally_reply run,
                                      tally_error *error) {
    tally_mlflow_stored_free(&batch->stored);
    batch->in_doubt = true;
    batch->count = 0;
    if (!batch->max_bytes)
        batch->max_bytes = BATCH_BYTES;
    return tally_mlflow_keys_load(&batch->keys, run, "metrics", 0, error);
}

tally_status tally_mlflow_batch_add(tally_mlflow_batch *batch, tally_mlflow_remote *remote,
                                    const char *name, tally_mlflow_point point,
                                    tally_error *error) {
    if (batch->count == TALLY_MLFLOW_BATCH_POINTS)
        TALLY_TRY(tally_mlflow_batch_send(batch, remote, error));
    TALLY_TRY(tally_mlflow_key_for(&batch->keys, remote, name, name, &point.key, error));
    batch->points[batch->count++] = point;
    return TALLY_OK;
}

static void drop_first(tally_mlflow_batch *batch, size_t count) {
    batch->count -= count;
    memmove(batch->points, batch->points + count, batch->count * sizeof *batch->points);
}

static tally_status drop_stored(tally_mlflow_batch *batch, tally_mlflow_remote *remote,
                                tally_error *error) {
    size_t stored = 0;
    TALLY_TRY(tally_mlflow_count_stored(&batch->stored, remote, &batch->keys.keys, batch->points,
                                        batch->count, &stored, error));
    drop_first(batch, stored);
    if (batch->count) {
        batch->in_doubt = false;
        tally_mlflow_stored_free(&batch->stored);
    }
    return TALLY_OK;
}

/* Gives how many points fit. The server answers 200 to a bare NaN or a step such as 3.0, and drops
 * the rest of the batch, so the types here matter. */
static size_t build_request(const tally_mlflow_batch *batch, tally_mlflow_remote *remote) {
    tally_mlflow_request_batch(remote);
    tally_buffer *out = tally_mlflow_add_field(&remote->api, "metrics");
    size_t count = 0;
    do {
        const tally_mlflow_point *point = &batch->points[count];
        tally_put_text(out, count ? ",{\"key\":" : "[{\"key\":");
        tally_json_put_string(out, batch->keys.keys.texts[point->key]);
        tally_put_text(out, ",\"value\":");
        tally_json_put_value(out, tally_float(point->value));
        tally_put_text(out, ",\"timestamp\":");
        tally_put_value_text(out, tally_int(point->timestamp));
        tally_put_text(out, ",\"step\":");
        tally_put_value_text(out, tally_int(point->step));
        tally_put_u8(out, '}');
    } while (++count < batch->count && out->length < batch->max_bytes);
    tally_put_u8(out, ']');
    tally_mlflow_add_mark(&remote->api, &batch->points[count - 1]);
    return count;
}

/* Sends from the start of the batch, until one request succeeds or nothing is left. */
static tally_status send_some(tally_mlflow_batch *batch, tally_mlflow_remote *remote,
                              tally_error *error) {
    tally_mlflow_api *api = &remote->api;
    bool after_503 = false;
    for (int tries = 1;; tries++) {
        if (batch->in_doubt)
            TALLY_TRY(drop_stored(batch, remote, error));
        if (!batch->count)
            return TALLY_OK;
        size_t count = build_request(batch, remote);
        tally_status status = tally_mlflow_try(api, NULL, error);
        if (status == TALLY_OK) {
            drop_first(batch, count);
            api->stalled = false;
            tally_mlflow_report_progress(api);
            return TALLY_OK;
        }
        if (status == TALLY_INVALID && api->status == 413 && count > 1) {
            batch->max_bytes = api->body.length / 2;
            return TALLY_OK;
        }
        /* This is how some servers answer a NaN that a late, earlier try has just stored. */
        if (tries == 1 && tally_mlflow_failed_with(api, "BAD_REQUEST"))
            status = TALLY_IO;
        batch->in_doubt = tally_mlflow_may_have_landed(api, &after_503);
        if (!tally_mlflow_back_off(api, status, tries))
            return status;
    }
}

tally_status tally_mlflow_batch_send(tally_mlflow_batch *batch, tally_mlflow_remote *remote,
                                     tally_error *error) {
    TALLY_TRY(tally_mlflow_pairs_send(&batch->keys.unsent_tags, remote, error));
    while (batch->count)
        TALLY_TRY(send_some(batch, remote, error));
    return TALLY_OK;
}

void tally_mlflow_batch_free(tally_mlflow_batch *batch) {
    tally_mlflow_keys_free(&batch->keys);
    tally_mlflow_stored_free(&batch->stored);
}
