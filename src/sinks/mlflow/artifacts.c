#include "sinks/mlflow/artifacts.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/attachments.h"
#include "formats/json_writer.h"
#include "sinks/mlflow/spelling.h"
#include "sinks/mlflow/uri.h"

/* The server answers runs/get between two failures, so by this many the fault is its artifact
 * store's, which must not hold up the metrics for ever. */
enum { PATIENT_FAILURES = 3 };

/* A file system takes 255 bytes to a level. */
enum { FOLDER_BYTES = 200 };

static const char *after(const char *text, const char *prefix) {
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static void put_path(tally_buffer *out, const char *path) {
    for (; *path; path++)
        if (*path == '/')
            tally_put_u8(out, '/');
        else
            tally_uri_put_encoded(out, (char[]){*path, 0});
}

/* A URI that names another host is not followed: nothing goes but to the server that was named. */
tally_status tally_mlflow_artifacts_locate(tally_mlflow_artifacts *artifacts,
                                           const tally_mlflow_api *api, tally_reply run,
                                           tally_error *error) {
    if (strcmp(artifacts->run_id, api->run_id) != 0)
        artifacts->settled = 0;
    memcpy(artifacts->run_id, api->run_id, sizeof api->run_id);
    tally_reply info = tally_reply_member(tally_reply_member(run, "run"), "info");
    const char *uri = tally_reply_text(info, "artifact_uri");
    const char *path = after(uri, "mlflow-artifacts:///");
    if (!path)
        path = after(uri, "mlflow-artifacts:/");
    if (!path)
        path = after(after(uri, api->settings.address), TALLY_MLFLOW_ARTIFACTS);
    tally_buffer_clear(&artifacts->root);
    if (path && *path != '/')
        put_path(&artifacts->root, path);
    return artifacts->root.failed ? tally_fail_memory(error) : TALLY_OK;
}

typedef struct sender {
    tally_mlflow_artifacts *artifacts;
    tally_mlflow_api *api;
    const tally_row *row;
    size_t files; /* Of the row, so far. */
} sender;

static void leave_out(sender *self, const tally_attachment *item, const char *reason) {
    tally_error warning;
    tally_set_error(&warning, TALLY_OK, 0,
                    "the sink \"%s\" cannot take %ss, such as \"%.200s\"; the run log has them: %s",
                    self->api->settings.sink_name, tally_attachment_word(item->kind), item->name,
                    reason);
    if (!(self->artifacts->told_kinds & item->kind))
        tally_sink_warn(self->api->context, warning.message);
    self->artifacts->told_kinds |= item->kind;
}

static void put_place(sender *self, const tally_attachment *item, const char *extension) {
    tally_buffer *out = &self->api->path;
    bool is_named = item->kind != TALLY_ATTACHMENT_HISTOGRAM;
    tally_put_bytes(out, self->artifacts->root.data, self->artifacts->root.length);
    tally_put_format(out, "/%ss/", tally_attachment_word(item->kind));
    if (is_named) {
        char spelled[TALLY_MLFLOW_KEY_SIZE];
        bool is_legal = strlen(item->name) <= FOLDER_BYTES && tally_mlflow_is_legal(item->name, 0);
        if (!is_legal)
            tally_mlflow_respell(item->name, (uint32_t)tally_mlflow_digest(item->name), true, 0,
                                 spelled);
        put_path(out, is_legal ? item->name : spelled);
        tally_put_u8(out, '/');
    }
    const char *part = self->api->context->part;
    tally_put_format(out, "step-%09" PRId64 "%s%s-row-%" PRId64, self->row->step, part ? "-" : "",
                     part ? part : "", self->row->sequence);
    if (is_named)
        tally_put_format(out, "-%03td", item - self->row->attachments);
    tally_put_format(out, ".%s", extension);
}

static tally_status upload(sender *self, const tally_attachment *item, const char *extension,
                           tally_cursor file, tally_error *error) {
    tally_mlflow_artifacts *artifacts = self->artifacts;
    tally_mlflow_api *api = self->api;
    if (file.failed)
        return tally_fail_memory(error);
    if (self->files++ < artifacts->settled)
        return TALLY_OK;
    tally_mlflow_request_upload(api, &file);
    put_place(self, item, extension);
    tally_error failure = {0};
    bool is_patient = artifacts->failures < PATIENT_FAILURES;
    tally_status status =
        is_patient ? tally_mlflow_send(api, NULL, &failure) : tally_mlflow_try(api, NULL, &failure);
    api->file = NULL;
    bool is_refused = status == TALLY_INVALID;
    if (status == TALLY_IO && api->status != 429 && api->retry_after == 0) {
        artifacts->failures += is_patient;
        is_refused = artifacts->failures == PATIENT_FAILURES;
    }
    if (status == TALLY_OK)
        artifacts->failures = 0;
    else if (is_refused)
        leave_out(self, item, failure.message);
    else
        return tally_fail(error, status, "%s", failure.message);
    artifacts->settled = self->files;
    if (api->status)
        tally_sink_report_progress(api->context);
    return TALLY_OK;
}

static tally_status upload_text(sender *self, const tally_attachment *item, tally_string text,
                                tally_error *error) {
    return upload(self, item, "txt", tally_cursor_over(text.bytes, text.length), error);
}

static tally_status send_media(sender *self, const tally_attachment *item, tally_error *error) {
    if (item->kind == TALLY_ATTACHMENT_TEXT)
        return upload_text(self, item, *item->text, error);
    if (item->kind == TALLY_ATTACHMENT_TABLE) {
        TALLY_SCOPED(tally_buffer_free) tally_buffer json = {0};
        tally_json_put_table(&json, item->table);
        return upload(self, item, "json", tally_cursor_of(&json), error);
    }
    const tally_image *image = item->image;
    TALLY_TRY(upload(self, item, strchr(image->type, '/') + 1,
                     tally_cursor_over(image->data, image->length), error));
    return image->caption.length ? upload_text(self, item, image->caption, error) : TALLY_OK;
}

tally_status tally_mlflow_send_attachments(tally_mlflow_artifacts *artifacts, tally_mlflow_api *api,
                                           const tally_row *row, tally_error *error) {
    sender self = {artifacts, api, row, 0};
    if (artifacts->sequence != row->sequence || artifacts->wall_time != row->wall_time)
        artifacts->settled = 0;
    artifacts->sequence = row->sequence;
    artifacts->wall_time = row->wall_time;
    /* A model has hundreds of histograms to a row, so they share a file and a request. */
    TALLY_SCOPED(tally_buffer_free) tally_buffer histograms = {0};
    const tally_attachment *last_histogram = NULL;
    for (size_t i = 0; i < row->attachment_count; i++) {
        const tally_attachment *item = &row->attachments[i];
        if (!artifacts->root.length) {
            leave_out(&self, item, "the tracking server does not serve this run's artifacts");
        } else if (item->kind == TALLY_ATTACHMENT_HISTOGRAM) {
            tally_put_text(&histograms, last_histogram ? ",\n" : "[");
            tally_json_put_histogram(&histograms, item->name, item->histogram);
            last_histogram = item;
        } else {
            TALLY_TRY(send_media(&self, item, error));
        }
    }
    if (last_histogram) {
        tally_put_text(&histograms, "]\n");
        TALLY_TRY(upload(&self, last_histogram, "json", tally_cursor_of(&histograms), error));
    }
    if (self.files) /* So that a failure does not send this row's files again. */
        tally_sink_save_soon(api->context);
    return TALLY_OK;
}
