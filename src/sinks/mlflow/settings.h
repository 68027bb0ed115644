/* What the tracking URI and MLflow's environment variables say. They are copied when the sink is
 * made, because its thread must not read an environment that the job may be changing. */
#ifndef TALLY_SINKS_MLFLOW_SETTINGS_H
#define TALLY_SINKS_MLFLOW_SETTINGS_H

#include "base/buffer.h"
#include "base/names.h"

/* A text is NULL if it is not set. */
typedef struct tally_mlflow_settings {
    const char *uri;       /* As given, so it may hold a password. */
    const char *sink_name; /* "mlflow:" and the address. */
    const char *address;   /* The URI without credentials. */

    const char *experiment_name;
    const char *experiment_id;
    const char *run_id;
    const char *workspace;
    const char *user;

    const char *authorization; /* The header's value. */
    const char *server_certificate;
    const char *client_certificate;
    bool insecure_tls;
    bool follow_redirects;
    bool respect_retry_after;
    long timeout; /* Seconds for one request. */

    tally_names texts; /* Owns the texts above. */
    tally_names secrets;
    bool out_of_memory;
} tally_mlflow_settings;

/* NULL or "" for `uri` stands for MLFLOW_TRACKING_URI. Free the settings also after a failure. */
tally_status tally_mlflow_settings_read(tally_mlflow_settings *settings, const char *uri,
                                        tally_error *error);
void tally_mlflow_settings_free(tally_mlflow_settings *settings);

/* Copies text that came from outside, with "***" for each secret, and cut to fit. */
void tally_mlflow_redact(const tally_mlflow_settings *settings, const char *text, size_t length,
                         char *out, size_t size);

#endif
