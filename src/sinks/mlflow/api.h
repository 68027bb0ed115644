/* Making a REST call, and judging how it went.
 *
 * Throughout this folder, TALLY_INVALID is a failure that trying again cannot cure. After any other
 * the run starts the sink again, with back-off.
 *
 * No connection, a timeout, 408, 409, 429 and 5xx get four quick tries, and then tries up to 30 s
 * apart. With libcurl 7.66 or later, Retry-After is honoured. After a 413, batches get smaller. A
 * refused param costs only a warning, and if the server no longer has the run, the whole history
 * goes to a new one. */
#ifndef TALLY_SINKS_MLFLOW_API_H
#define TALLY_SINKS_MLFLOW_API_H

#include "sinks/mlflow/reply.h"
#include "sinks/mlflow/settings.h"
#include "steptally/mlflow.h"

#define TALLY_MLFLOW_ARTIFACTS "/api/2.0/mlflow-artifacts/artifacts/"

enum {
    TALLY_MLFLOW_ID_SIZE = 257,
    /* The sink's note has the MLflow run's id and three numbers. */
    TALLY_MLFLOW_NOTE_SIZE = TALLY_MLFLOW_ID_SIZE + 6 * sizeof " -9223372036854775808"
};

typedef enum tally_mlflow_ability {
    TALLY_MLFLOW_UNKNOWN,
    TALLY_MLFLOW_ALLOWED,
    TALLY_MLFLOW_REFUSED
} tally_mlflow_ability;

typedef struct tally_mlflow_api {
    tally_mlflow_settings settings;
    tally_mlflow_client client;
    bool is_callers_client;
    tally_jansson jansson;
    tally_sink_context *context;
    bool has_answered; /* MLflow has been seen at this URI. */
    bool stalled;      /* Delivery has failed, and no point has arrived since. */
    char run_id[TALLY_MLFLOW_ID_SIZE];
    tally_mlflow_ability nesting; /* Whether the store can hold both "loss" and "loss/x". */
    tally_mlflow_ability colons;  /* In keys. Old servers and those on Windows refuse them. */

    /* What tells copies of a folder apart; see copies.h. */
    char identity[64]; /* The run log's id, with a suffix if this copy has had to yield. */
    char bookmarked_folder[1024]; /* How bookmarks end: " INODE PATH", or "" if that is too long. */
    int64_t own_bookmark_time; /* Of the last point that this folder is known to have delivered. */

    /* The request that is being built. */
    tally_buffer path;
    tally_buffer body;        /* Empty for a GET. */
    const tally_cursor *file; /* If set, the request is a PUT of these bytes. */

    /* How the last try went. */
    int status;          /* 0 if there was no answer. */
    char error_code[48]; /* MLflow's, such as "RESOURCE_DOES_NOT_EXIST", or "". */
    double retry_after;
} tally_mlflow_api;

/* Starts a request. It is a POST if it gets a field. */
void tally_mlflow_request(tally_mlflow_api *api, const char *path);
/* Starts a request that stores `file`, which must outlast it. The caller adds to `path` the file's
 * place among the server's artifacts. */
void tally_mlflow_request_upload(tally_mlflow_api *api, const tally_cursor *file);
void tally_mlflow_add_query(tally_mlflow_api *api, const char *name, const char *value);
void tally_mlflow_add_text(tally_mlflow_api *api, const char *name, const char *value);
/* Adds a field's name, and gives the buffer where the caller puts its JSON. */
tally_buffer *tally_mlflow_add_field(tally_mlflow_api *api, const char *name);

/* Sends the request once. On success the caller frees `*reply`; `reply` may be NULL. */
tally_status tally_mlflow_try(tally_mlflow_api *api, tally_reply *reply, tally_error *error);

/* After try number `tries` (from 1) gave `status`: waits and says true if another should follow at
 * once. A few quick tries hide a hiccup; longer waits are the run's. */
bool tally_mlflow_back_off(tally_mlflow_api *api, tally_status status, int tries);

/* For a request that must not take effect twice: whether the try that failed may have, so that the
 * server must be asked before the next. `*after_503` starts false, and is kept between tries. */
bool tally_mlflow_may_have_landed(const tally_mlflow_api *api, bool *after_503);

/* Tries and backs off, for a request that is harmless to repeat. */
tally_status tally_mlflow_send(tally_mlflow_api *api, tally_reply *reply, tally_error *error);

static inline bool tally_mlflow_failed_with(const tally_mlflow_api *api, const char *error_code) {
    return strcmp(api->error_code, error_code) == 0;
}

/* Work that is only done again after each failure must not keep a close waiting for ever. */
static inline void tally_mlflow_report_progress(const tally_mlflow_api *api) {
    if (!api->stalled)
        tally_sink_report_progress(api->context);
}

/* The client for http and https. `settings` must outlive the client. libcurl is loaded when the
 * client is opened. */
tally_status tally_mlflow_http_client(const tally_mlflow_settings *settings,
                                      tally_mlflow_client *client, tally_error *error);
/* As that client's `call`, for a PUT. `path` follows TALLY_MLFLOW_ARTIFACTS. */
tally_status tally_mlflow_http_upload(void *self, const char *path, tally_cursor file,
                                      tally_mlflow_reply *reply, tally_error *error);

#endif
