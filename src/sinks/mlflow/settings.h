/* What the tracking URI and MLflow's environment variables say. They are copied when the sink is
 * made, because its thread must not read an environment that the job may be changing.
 *
 * Each name starts with MLFLOW_:
 *
 * - EXPERIMENT_NAME, which is created if missing and is "Default" if unset; EXPERIMENT_ID, which
 *   must exist and agree with the name; RUN_ID; WORKSPACE.
 * - TRACKING_USERNAME and TRACKING_PASSWORD, also from ~/.mlflow/credentials. Those in the URI win.
 *   TRACKING_TOKEN counts if there is no password. They become "***" if a server repeats them.
 * - TRACKING_SERVER_CERT_PATH, else REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE without the prefix;
 *   TRACKING_CLIENT_CERT_PATH, a PEM file with the certificate and its key; TRACKING_INSECURE_TLS.
 * - HTTP_REQUEST_TIMEOUT, 120 s if unset; HTTP_RESPECT_RETRY_AFTER_HEADER and ALLOW_HTTP_REDIRECTS,
 *   which "false" turns off.
 *
 * A redirect is followed only within the same server, or to that host's HTTPS. libcurl honours
 * http_proxy, https_proxy and no_proxy. */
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
