#include "sinks/mlflow/remote.h"

#include <inttypes.h>
#include <math.h>

#include "base/json.h"

/* An id goes into saved notes, so it must be one short word. */
static tally_status take_id(const char *text, char id[TALLY_MLFLOW_ID_SIZE], tally_error *error) {
    size_t length = strlen(text);
    if (!length || length >= TALLY_MLFLOW_ID_SIZE || text[strcspn(text, " \t\n\v\f\r")])
        return tally_fail(
            error, TALLY_INVALID,
            "an experiment or run has no usable id: check MLFLOW_RUN_ID, and that the "
            "URI is an MLflow server's");
    memcpy(id, text, length + 1);
    return TALLY_OK;
}

static bool is_deleted(tally_reply entity) {
    return strcmp(tally_reply_text(entity, "lifecycle_stage"), "deleted") == 0;
}

static tally_reply info_of(tally_reply run) { return tally_reply_member(run, "info"); }

static const char *experiment_name(const tally_mlflow_settings *settings) {
    return settings->experiment_name ? settings->experiment_name : "Default";
}

static tally_status get_experiment(tally_mlflow_api *api, char id[TALLY_MLFLOW_ID_SIZE],
                                   tally_error *error) {
    const tally_mlflow_settings *settings = &api->settings;
    if (settings->experiment_id) {
        tally_mlflow_request(api, "experiments/get");
        tally_mlflow_add_query(api, "experiment_id", settings->experiment_id);
    } else {
        tally_mlflow_request(api, "experiments/get-by-name");
        tally_mlflow_add_query(api, "experiment_name", experiment_name(settings));
    }
    TALLY_SCOPED(tally_reply_free) tally_reply reply = {0};
    TALLY_TRY(tally_mlflow_send(api, &reply, error));
    tally_reply experiment = tally_reply_member(reply, "experiment");
    if (is_deleted(experiment))
        return tally_fail(error, TALLY_INVALID,
                          "the experiment \"%s\" is deleted: restore it, or set "
                          "MLFLOW_EXPERIMENT_NAME to another",
                          settings->experiment_id ? settings->experiment_id
                                                  : experiment_name(settings));
    if (settings->experiment_id && settings->experiment_name &&
        strcmp(tally_reply_text(experiment, "name"), settings->experiment_name) != 0)
        return tally_fail(error, TALLY_INVALID,
                          "MLFLOW_EXPERIMENT_ID and MLFLOW_EXPERIMENT_NAME name different "
                          "experiments: unset one of them");
    return take_id(tally_reply_text(experiment, "experiment_id"), id, error);
}

static tally_status find_experiment(tally_mlflow_api *api, char id[TALLY_MLFLOW_ID_SIZE],
                                    tally_error *error) {
    tally_status status = get_experiment(api, id, error);
    if (api->settings.experiment_id || !tally_mlflow_failed_with(api, "RESOURCE_DOES_NOT_EXIST"))
        return status;
    tally_mlflow_request(api, "experiments/create");
    tally_mlflow_add_text(api, "name", experiment_name(&api->settings));
    status = tally_mlflow_send(api, NULL, error);
    if (status != TALLY_OK && !tally_mlflow_failed_with(api, "RESOURCE_ALREADY_EXISTS"))
        return status;
    return get_experiment(api, id, error);
}

/* Leaves `run_id` empty if there is no such run. */
static tally_status search_run(tally_mlflow_api *api, const char *experiment_id,
                               tally_error *error) {
    tally_mlflow_request(api, "runs/search");
    tally_put_u8(tally_mlflow_add_field(api, "experiment_ids"), '[');
    tally_json_put_string(&api->body, experiment_id);
    tally_put_u8(&api->body, ']');
    tally_put_format(tally_mlflow_add_field(api, "filter"),
                     "\"tags.`" TALLY_MLFLOW_ID_TAG "` = '%s'\"", api->identity);
    tally_put_text(tally_mlflow_add_field(api, "max_results"), "1");
    TALLY_SCOPED(tally_reply_free) tally_reply reply = {0};
    TALLY_TRY(tally_mlflow_send(api, &reply, error));
    tally_reply run = tally_reply_item(tally_reply_member(reply, "runs"), 0);
    if (!run.node)
        return TALLY_OK;
    return take_id(tally_reply_text(info_of(run), "run_id"), api->run_id, error);
}

static tally_status create_run(tally_mlflow_api *api, const char *experiment_id,
                               tally_error *error) {
    const tally_sink_context *context = api->context;
    const char *user = api->settings.user;
    const char *last_slash = context->dir ? strrchr(context->dir, '/') : NULL;
    tally_mlflow_request(api, "runs/create");
    tally_mlflow_add_text(api, "experiment_id", experiment_id);
    tally_put_format(tally_mlflow_add_field(api, "start_time"), "%" PRId64,
                     tally_mlflow_time(context->start_time));
    if (last_slash && last_slash[1])
        tally_mlflow_add_text(api, "run_name", last_slash + 1);
    if (user)
        tally_mlflow_add_text(api, "user_id", user);
    tally_put_format(tally_mlflow_add_field(api, "tags"),
                     "[{\"key\":\"" TALLY_MLFLOW_ID_TAG "\",\"value\":\"%s\"", api->identity);
    if (user) {
        tally_put_text(&api->body, "},{\"key\":\"mlflow.user\",\"value\":");
        tally_json_put_string(&api->body, user);
    }
    tally_put_text(&api->body, "}]");

    TALLY_SCOPED(tally_reply_free) tally_reply reply = {0};
    TALLY_TRY(tally_mlflow_try(api, &reply, error));
    const char *id = tally_reply_text(info_of(tally_reply_member(reply, "run")), "run_id");
    return take_id(id, api->run_id, error);
}

tally_status tally_mlflow_find_run(tally_mlflow_api *api, tally_error *error) {
    api->run_id[0] = 0;
    if (api->settings.run_id)
        return take_id(api->settings.run_id, api->run_id, error);
    char experiment_id[TALLY_MLFLOW_ID_SIZE];
    TALLY_TRY(find_experiment(api, experiment_id, error));
    /* Each runs/create makes a run, even one whose reply is lost. */
    bool may_exist = true, after_503 = false;
    for (int tries = 1;; tries++) {
        if (may_exist)
            TALLY_TRY(search_run(api, experiment_id, error));
        tally_status status = *api->run_id ? TALLY_OK : create_run(api, experiment_id, error);
        if (!tally_mlflow_back_off(api, status, tries))
            return status;
        may_exist = tally_mlflow_may_have_landed(api, &after_503);
    }
}

tally_status tally_mlflow_get_run(tally_mlflow_api *api, tally_reply *reply, tally_error *error) {
    tally_mlflow_request(api, "runs/get");
    tally_mlflow_add_query(api, "run_id", api->run_id);
    TALLY_TRY(tally_mlflow_send(api, reply, error));
    if (!is_deleted(info_of(tally_reply_member(*reply, "run"))))
        return TALLY_OK;
    tally_reply_free(reply);
    return tally_fail(error, TALLY_INVALID,
                      "the MLflow run %s is deleted: restore it with `mlflow runs restore`",
                      api->run_id);
}

tally_reply tally_mlflow_run_list(tally_reply reply, const char *list) {
    return tally_reply_member(tally_reply_member(tally_reply_member(reply, "run"), "data"), list);
}

const char *tally_mlflow_run_tag(tally_reply reply, const char *key) {
    tally_reply tags = tally_mlflow_run_list(reply, "tags");
    for (size_t i = 0; i < tally_reply_count(tags); i++) {
        tally_reply tag = tally_reply_item(tags, i);
        if (strcmp(tally_reply_text(tag, "key"), key) == 0)
            return tally_reply_text(tag, "value");
    }
    return "";
}

static void request_update(tally_mlflow_api *api, const char *status) {
    tally_mlflow_request(api, "runs/update");
    tally_mlflow_add_text(api, "run_id", api->run_id);
    tally_mlflow_add_text(api, "status", status);
}

tally_status tally_mlflow_set_running(tally_mlflow_api *api, tally_reply reply,
                                      tally_error *error) {
    const char *status = tally_reply_text(info_of(tally_reply_member(reply, "run")), "status");
    if (strcmp(status, "RUNNING") == 0)
        return TALLY_OK;
    request_update(api, "RUNNING");
    return tally_mlflow_send(api, NULL, error);
}

/* A run that is left open at exit has finished, as it has with MLflow's own client. */
tally_status tally_mlflow_set_ended(tally_mlflow_api *api, tally_outcome outcome,
                                    tally_error *error) {
    request_update(api, outcome == TALLY_FAILED ? "FAILED" : "FINISHED");
    tally_put_format(tally_mlflow_add_field(api, "end_time"), "%" PRId64,
                     tally_mlflow_time(api->context->end_time));
    return tally_mlflow_send(api, NULL, error);
}

void tally_mlflow_request_batch(tally_mlflow_api *api) {
    tally_mlflow_request(api, "runs/log-batch");
    tally_mlflow_add_text(api, "run_id", api->run_id);
}

/* No call tells which keys a server takes, but it holds the keys of tags to the same rules. */
static tally_status try_tags(tally_mlflow_api *api, const char *tags, tally_mlflow_ability *ability,
                             tally_error *error) {
    if (*ability != TALLY_MLFLOW_UNKNOWN)
        return TALLY_OK;
    tally_mlflow_request_batch(api);
    tally_put_text(tally_mlflow_add_field(api, "tags"), tags);
    tally_status status = tally_mlflow_send(api, NULL, error);
    /* The file store keeps tags as paths too, so it fails on a nested one with a 500. */
    bool is_refused = tally_mlflow_failed_with(api, "INVALID_PARAMETER_VALUE") ||
                      (ability == &api->nesting && tally_mlflow_failed_with(api, "INTERNAL_ERROR"));
    if (status != TALLY_OK && !is_refused)
        return status;
    *ability = is_refused ? TALLY_MLFLOW_REFUSED : TALLY_MLFLOW_ALLOWED;
    return TALLY_OK;
}

#define TRIAL_TAG(key) "{\"key\":\"steptally." key "\",\"value\":\"tried\"}"

tally_status tally_mlflow_probe_nesting(tally_mlflow_api *api, tally_error *error) {
    return try_tags(api, "[" TRIAL_TAG("key") "," TRIAL_TAG("key/nested") "]", &api->nesting,
                    error);
}

tally_status tally_mlflow_probe_colons(tally_mlflow_api *api, tally_error *error) {
    return try_tags(api, "[" TRIAL_TAG("key:colon") "]", &api->colons, error);
}

int64_t tally_mlflow_time(double seconds) { return (int64_t)fmin(fmax(seconds * 1e3, 0), 0x1p62); }

/* A request may have 1,000,000 bytes, and one escaped pair stays under 100,000. */
enum { BATCH_PAIRS = 100, BATCH_BYTES = 800000 };

tally_status tally_mlflow_pairs_add(tally_mlflow_pairs *pairs, tally_mlflow_api *api,
                                    const char *key, const char *value, tally_error *error) {
    tally_put_text(&pairs->json, pairs->count++ ? ",{\"key\":" : "[{\"key\":");
    tally_json_put_string(&pairs->json, key);
    tally_put_text(&pairs->json, ",\"value\":");
    tally_json_put_string(&pairs->json, value);
    tally_put_u8(&pairs->json, '}');
    if (pairs->count < BATCH_PAIRS && pairs->json.length < BATCH_BYTES)
        return TALLY_OK;
    return tally_mlflow_pairs_send(pairs, api, error);
}

tally_status tally_mlflow_pairs_send(tally_mlflow_pairs *pairs, tally_mlflow_api *api,
                                     tally_error *error) {
    if (!pairs->count)
        return TALLY_OK;
    tally_mlflow_request_batch(api);
    tally_buffer *body = tally_mlflow_add_field(api, pairs->field);
    tally_put_bytes(body, pairs->json.data, pairs->json.length);
    tally_put_u8(body, ']');
    body->failed |= pairs->json.failed;
    tally_buffer_clear(&pairs->json);
    pairs->count = 0;
    TALLY_TRY(tally_mlflow_send(api, NULL, error));
    tally_mlflow_report_progress(api);
    return TALLY_OK;
}
