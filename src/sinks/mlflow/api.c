#include "sinks/mlflow/api.h"

#include <math.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/json.h"
#include "sinks/mlflow/uri.h"

enum { QUICK_TRIES = 4, MAX_QUICK_WAIT = 5, MAX_RETRY_AFTER = 3600, MAX_QUOTED_BYTES = 600 };

void tally_mlflow_request(tally_mlflow_api *api, const char *path) {
    tally_buffer_clear(&api->path);
    tally_buffer_clear(&api->body);
    tally_put_text(&api->path, path);
    api->file = NULL;
}

void tally_mlflow_request_upload(tally_mlflow_api *api, const tally_cursor *file) {
    tally_mlflow_request(api, "");
    api->file = file;
}

void tally_mlflow_add_query(tally_mlflow_api *api, const char *name, const char *value) {
    bool has_query = api->path.length && memchr(api->path.data, '?', api->path.length);
    tally_put_format(&api->path, "%c%s=", has_query ? '&' : '?', name);
    tally_uri_put_encoded(&api->path, value);
}

tally_buffer *tally_mlflow_add_field(tally_mlflow_api *api, const char *name) {
    tally_put_format(&api->body, "%c\"%s\":", api->body.length ? ',' : '{', name);
    return &api->body;
}

void tally_mlflow_add_text(tally_mlflow_api *api, const char *name, const char *value) {
    tally_json_put_string(tally_mlflow_add_field(api, name), value);
}

/* A client of the caller's takes only JSON, so it gets the file in base64. */
static tally_status upload(tally_mlflow_api *api, const char *path, tally_mlflow_reply *answer,
                           tally_error *error) {
    if (!api->is_callers_client)
        return tally_mlflow_http_upload(api->client.self, path, *api->file, answer, error);
    TALLY_SCOPED(tally_buffer_free) tally_buffer json = {0};
    tally_put_format(&json, "{\"path\":\"%s\",\"data\":\"", path);
    tally_put_base64(&json, api->file->at, tally_cursor_left(api->file));
    tally_put_text(&json, "\"}");
    const char *body = tally_buffer_text(&json);
    return body ? api->client.call(api->client.self, "artifacts/upload", body, answer, error)
                : tally_fail_memory(error);
}

static tally_status call_client(tally_mlflow_api *api, tally_mlflow_reply *answer,
                                tally_error *error) {
    size_t open_length = api->body.length;
    if (open_length)
        tally_put_u8(&api->body, '}');
    const char *path = tally_buffer_text(&api->path), *body = tally_buffer_text(&api->body);
    api->body.length = open_length;
    if (!path || !body)
        return tally_fail_memory(error);
    if (tally_sink_is_abandoned(api->context))
        return tally_fail(error, TALLY_INTERRUPTED, "the run has stopped waiting");

    tally_error failure = {0};
    tally_status status = api->file ? upload(api, path, answer, &failure)
                                    : api->client.call(api->client.self, path,
                                                       open_length ? body : NULL, answer, &failure);
    if (status == TALLY_OK)
        return TALLY_OK;
    char reason[sizeof failure.message];
    tally_mlflow_redact(&api->settings, failure.message, strlen(failure.message), reason,
                        sizeof reason);
    return tally_fail(error, status, "%s", reason);
}

static bool may_pass(const tally_mlflow_api *api) {
    int status = api->status;
    if (tally_mlflow_failed_with(api, "FEATURE_DISABLED") || status == 501)
        return false;
    if (status >= 500 || status == 408 || status == 409 || status == 429 || api->retry_after > 0)
        return true;
    /* A gateway may show a page of its own while the server behind it restarts. */
    return api->has_answered && !*api->error_code && (status == 404 || status < 300);
}

static const char *advice(const tally_mlflow_api *api, const char *said) {
    if (api->status == 403 && strstr(said, "Host header"))
        return "; start the server with --allowed-hosts, or use its IP address";
    if (api->status == 401 || api->status == 403)
        return "; check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or "
               "MLFLOW_TRACKING_TOKEN";
    if (!*api->error_code && (api->status == 404 || api->status < 300))
        return "; check that the URI is an MLflow server's";
    return "";
}

static tally_status explain(tally_mlflow_api *api, const tally_mlflow_reply *answer,
                            tally_reply refusal, tally_error *error) {
    const char *code = tally_reply_text(refusal, "error_code");
    const char *message = tally_reply_text(refusal, "message");
    char said[MAX_QUOTED_BYTES] = "";
    tally_mlflow_redact(&api->settings, code, strlen(code), said, sizeof said);
    if (*message)
        tally_mlflow_redact(&api->settings, message, strlen(message), said, sizeof said);
    else if (!refusal.node && answer->length && *answer->body != '<')
        tally_mlflow_redact(&api->settings, answer->body, answer->length, said, sizeof said);
    snprintf(api->error_code, sizeof api->error_code, "%s", code);

    const char *path = (const char *)api->path.data;
    tally_status status = may_pass(api) ? TALLY_IO : TALLY_INVALID;
    return tally_fail(error, status, "%.*s was answered with %d%s%s%s%s%s", (int)strcspn(path, "?"),
                      path, api->status, api->status < 300 ? " but no JSON" : "", *said ? " (" : "",
                      said, *said ? ")" : "", advice(api, said));
}

tally_status tally_mlflow_try(tally_mlflow_api *api, tally_reply *reply, tally_error *error) {
    api->status = 0;
    api->error_code[0] = 0;
    api->retry_after = 0;
    tally_mlflow_reply answer = {.size = sizeof answer};
    TALLY_TRY(call_client(api, &answer, error));
    api->status = answer.status;
    if (api->settings.respect_retry_after && answer.retry_after > 0)
        api->retry_after = fmin(answer.retry_after, MAX_RETRY_AFTER);

    tally_reply parsed = {0};
    tally_status status = TALLY_OK;
    if (answer.length)
        status = tally_reply_parse(&api->jansson, answer.body, answer.length, &parsed);
    if (status == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    if (status == TALLY_OK && answer.status / 100 == 2)
        api->has_answered = true;
    else
        status = explain(api, &answer, parsed, error);
    if (status == TALLY_OK && reply)
        *reply = parsed;
    else
        tally_reply_free(&parsed);
    return status;
}

bool tally_mlflow_back_off(tally_mlflow_api *api, tally_status status, int tries) {
    if (status != TALLY_IO || tries >= QUICK_TRIES || api->retry_after > MAX_QUICK_WAIT)
        return false;
    /* The clock's last digits are jitter enough to spread out the jobs that share a server. */
    double now = tally_steady_time(), jitter = 1 + fmod(now * 1e6, 1) / 2;
    double until = now + fmax(api->retry_after, ldexp(0.05, tries) * jitter);
    while (tally_steady_time() < until && !tally_sink_is_abandoned(api->context))
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    return true;
}

/* A gateway also says 503 when it loses the server's reply. Once one has proved to be a refusal,
 * the next is believed, or a server that takes every other request would only ever get the
 * question. */
bool tally_mlflow_may_have_landed(const tally_mlflow_api *api, bool *after_503) {
    bool refused = api->status == 429 || (api->status == 503 && *after_503);
    *after_503 = api->status == 503;
    return !refused;
}

tally_status tally_mlflow_send(tally_mlflow_api *api, tally_reply *reply, tally_error *error) {
    for (int tries = 1;; tries++) {
        tally_status status = tally_mlflow_try(api, reply, error);
        if (!tally_mlflow_back_off(api, status, tries))
            return status;
    }
}
