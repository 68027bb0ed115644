#include "sinks/mlflow/pairs.h"

#include "formats/json_writer.h"

/* A request may have 1,000,000 bytes, and one escaped pair stays under 100,000. */
enum { BATCH_PAIRS = 100, BATCH_BYTES = 800000 };

tally_status tally_mlflow_pairs_add(tally_mlflow_pairs *pairs, tally_mlflow_remote *remote,
                                    const char *key, const char *value, tally_error *error) {
    tally_put_text(&pairs->json, pairs->count++ ? ",{\"key\":" : "[{\"key\":");
    tally_json_put_string(&pairs->json, key);
    tally_put_text(&pairs->json, ",\"value\":");
    tally_json_put_string(&pairs->json, value);
    tally_put_u8(&pairs->json, '}');
    if (pairs->count < BATCH_PAIRS && pairs->json.length < BATCH_BYTES)
        return TALLY_OK;
    return tally_mlflow_pairs_send(pairs, remote, error);
}

tally_status tally_mlflow_pairs_send(tally_mlflow_pairs *pairs, tally_mlflow_remote *remote,
                                     tally_error *error) {
    if (!pairs->count)
        return TALLY_OK;
    tally_mlflow_request_batch(remote);
    tally_buffer *body = tally_mlflow_add_field(&remote->api, pairs->field);
    tally_put_bytes(body, pairs->json.data, pairs->json.length);
    tally_put_u8(body, ']');
    body->failed |= pairs->json.failed;
    tally_buffer_clear(&pairs->json);
    pairs->count = 0;
    TALLY_TRY(tally_mlflow_send(&remote->api, NULL, error));
    tally_mlflow_report_progress(&remote->api);
    return TALLY_OK;
}
