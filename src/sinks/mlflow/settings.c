#include "sinks/mlflow/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/base64.h"
#include "base/file.h"
#include "sinks/mlflow/uri.h"
#include "steptally/mlflow.h"

enum { DEFAULT_TIMEOUT = 120, MAX_TIMEOUT = 86400, MAX_CREDENTIALS_LINE = 16384 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *keep_in(tally_mlflow_settings *settings, tally_names *set, const char *text) {
    if (!text || !*text)
        return NULL;
    uint32_t number = tally_names_add(set, text, strlen(text));
    settings->out_of_memory |= number == TALLY_NO_NAME;
    return number == TALLY_NO_NAME ? NULL : set->texts[number];
}

static const char *keep(tally_mlflow_settings *settings, const char *text) {
    return keep_in(settings, &settings->texts, text);
}

static const char *keep_secret(tally_mlflow_settings *settings, const char *text) {
    return keep_in(settings, &settings->secrets, text);
}

/* Keeps the content of `buffer` and frees it. */
static const char *keep_buffer(tally_mlflow_settings *settings, tally_names *set,
                               tally_buffer *buffer) {
    const char *text = tally_buffer_text(buffer);
    settings->out_of_memory |= !text;
    text = keep_in(settings, set, text);
    tally_buffer_free(buffer);
    return text;
}

static const char *keep_decoded(tally_mlflow_settings *settings, tally_names *set,
                                tally_uri_part part) {
    tally_buffer buffer = {0};
    tally_uri_put_decoded(&buffer, part);
    return keep_buffer(settings, set, &buffer);
}

/* A client's message may quote the part as it was written, or decoded. */
static const char *keep_secret_part(tally_mlflow_settings *settings, tally_uri_part part) {
    if (part.length)
        settings->out_of_memory |=
            tally_names_add(&settings->secrets, part.text, part.length) == TALLY_NO_NAME;
    return keep_decoded(settings, &settings->secrets, part);
}

static bool is_true(const char *value) {
    return value && (strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0);
}

static tally_status read_flag(const char *name, bool fallback, bool *flag, tally_error *error) {
    const char *value = variable(name);
    *flag = value ? is_true(value) : fallback;
    if (value && !*flag && strcasecmp(value, "false") != 0 && strcmp(value, "0") != 0)
        return tally_fail(error, TALLY_INVALID, "%s is \"%s\": set it to true or false", name,
                          value);
    return TALLY_OK;
}

static tally_status read_timeout(long *timeout, tally_error *error) {
    const char *value = variable("MLFLOW_HTTP_REQUEST_TIMEOUT");
    char *end = NULL;
    *timeout = value ? strtol(value, &end, 10) : DEFAULT_TIMEOUT;
    if (value && (*end || *timeout <= 0))
        return tally_fail(error, TALLY_INVALID,
                          "MLFLOW_HTTP_REQUEST_TIMEOUT is \"%s\": set it to whole seconds above 0",
                          value);
    *timeout = *timeout > MAX_TIMEOUT ? MAX_TIMEOUT : *timeout;
    return TALLY_OK;
}

static char *trim(char *text) {
    size_t length = strlen(text);
    while (length && isspace((uint8_t)text[length - 1]))
        text[--length] = 0;
    return text + strspn(text, " \t");
}

/* Fills in what is missing from section [mlflow] of ~/.mlflow/credentials. */
static void read_credentials_file(tally_mlflow_settings *settings, const char **user,
                                  const char **password) {
    char line[MAX_CREDENTIALS_LINE];
    const char *home = variable("HOME");
    if (!home)
        return;
    snprintf(line, sizeof line, "%s/.mlflow/credentials", home);
    FILE *file = tally_open_stream(line, "re");
    if (!file)
        return;
    for (bool in_section = false; fgets(line, sizeof line, file);) {
        char *text = trim(line), *separator = text + strcspn(text, "=:");
        if (*text == '[')
            in_section = strcmp(text, "[mlflow]") == 0;
        if (!in_section || !*separator)
            continue;
        *separator = 0;
        const char *key = trim(text), *value = trim(separator + 1);
        if (!*user && strcasecmp(key, "mlflow_tracking_username") == 0)
            *user = keep(settings, value);
        if (!*password && strcasecmp(key, "mlflow_tracking_password") == 0)
            *password = keep_secret(settings, value);
    }
    fclose(file);
}

static const char *basic_credentials(tally_mlflow_settings *settings, const char *user,
                                     const char *password) {
    tally_buffer pair = {0}, encoded = {0};
    tally_put_format(&pair, "%s:%s", user ? user : "", password ? password : "");
    tally_put_base64(&encoded, pair.data, pair.length);
    settings->out_of_memory |= pair.failed;
    tally_buffer_free(&pair);
    return keep_buffer(settings, &settings->secrets, &encoded);
}

/* In the order of MLflow's client: the URI's credentials, a user and password, a token. */
static void read_authorization(tally_mlflow_settings *settings, const tally_uri *uri) {
    const char *token = keep_secret(settings, variable("MLFLOW_TRACKING_TOKEN"));
    const char *user = variable("MLFLOW_TRACKING_USERNAME");
    const char *password = keep_secret(settings, variable("MLFLOW_TRACKING_PASSWORD"));
    if (!user || !password)
        read_credentials_file(settings, &user, &password);
    bool basic = user && password;
    if (uri->user.length || uri->password.length) {
        basic = true;
        password = keep_secret_part(settings, uri->password);
        /* A user with no password is a token. */
        user = keep_decoded(settings, password ? &settings->texts : &settings->secrets, uri->user);
    }
    const char *credentials = basic ? basic_credentials(settings, user, password) : token;
    if (credentials) {
        tally_buffer header = {0};
        tally_put_format(&header, "%s %s", basic ? "Basic" : "Bearer", credentials);
        settings->authorization = keep_buffer(settings, &settings->texts, &header);
    }
}

static bool fits_a_header(const char *text) {
    for (; text && *text; text++)
        if ((uint8_t)*text < 0x20 || *text == 0x7F)
            return false;
    return true;
}

static tally_status check(const tally_mlflow_settings *settings, const tally_uri *uri,
                          tally_error *error) {
    if (tally_uri_is_http(uri) && (uri->ambiguous || !uri->host.length))
        return tally_fail(
            error, TALLY_INVALID,
            "the MLflow URI has no clear host: write it as http://HOST:PORT, with any "
            "\"/\", \"?\" or \"#\" in a password, or \"@\" in a path, percent-encoded");
    if (!fits_a_header(settings->authorization) || !fits_a_header(settings->workspace))
        return tally_fail(
            error, TALLY_INVALID, "%s holds a line break or another control character: remove it",
            fits_a_header(settings->workspace) ? "MLFLOW_TRACKING_TOKEN" : "MLFLOW_WORKSPACE");
    if (settings->insecure_tls && settings->server_certificate)
        return tally_fail(error, TALLY_INVALID,
                          "MLFLOW_TRACKING_INSECURE_TLS and MLFLOW_TRACKING_SERVER_CERT_PATH are "
                          "both set: unset one of them");
    return TALLY_OK;
}

static const char *resolve(const char *uri) {
    return uri && *uri ? uri : variable("MLFLOW_TRACKING_URI");
}

bool tally_mlflow_needs_client(const char *uri) {
    uri = resolve(uri);
    if (!uri || tally_uri_lacks_scheme(uri))
        return false;
    tally_uri parts = tally_uri_split(uri);
    return !tally_uri_is_http(&parts) || variable("MLFLOW_TRACKING_AUTH") ||
           is_true(variable("MLFLOW_TRACKING_AWS_SIGV4"));
}

static void read_texts(tally_mlflow_settings *settings, const tally_uri *uri) {
    tally_buffer name = {0};
    tally_put_text(&name, "mlflow:");
    tally_uri_put_public(&name, uri);
    settings->sink_name = keep_buffer(settings, &settings->texts, &name);
    settings->address = settings->sink_name ? settings->sink_name + strlen("mlflow:") : NULL;
    keep_secret_part(settings, uri->query);

    settings->experiment_name = keep(settings, variable("MLFLOW_EXPERIMENT_NAME"));
    settings->experiment_id = keep(settings, variable("MLFLOW_EXPERIMENT_ID"));
    settings->run_id = keep(settings, variable("MLFLOW_RUN_ID"));
    settings->workspace = keep(settings, variable("MLFLOW_WORKSPACE"));
    settings->user = keep(settings, variable("LOGNAME") ? variable("LOGNAME") : variable("USER"));
    settings->server_certificate = keep(settings, variable("MLFLOW_TRACKING_SERVER_CERT_PATH"));
    settings->client_certificate = keep(settings, variable("MLFLOW_TRACKING_CLIENT_CERT_PATH"));
}

tally_status tally_mlflow_settings_read(tally_mlflow_settings *settings, const char *uri,
                                        tally_error *error) {
    *settings = (tally_mlflow_settings){0};
    uri = resolve(uri);
    if (!uri)
        return tally_fail(error, TALLY_INVALID,
                          "the sink \"mlflow\" has no URI: set MLFLOW_TRACKING_URI, or name the "
                          "sink \"mlflow:http://HOST:PORT\"");
    if (tally_uri_lacks_scheme(uri))
        return tally_fail(error, TALLY_INVALID,
                          "MLflow's URI has a host and a port, but no scheme; put http:// or "
                          "https:// in front");
    tally_uri parts = tally_uri_split(uri);
    settings->uri = keep(settings, uri);
    read_texts(settings, &parts);
    read_authorization(settings, &parts);
    TALLY_TRY(read_flag("MLFLOW_TRACKING_INSECURE_TLS", false, &settings->insecure_tls, error));
    TALLY_TRY(read_flag("MLFLOW_ALLOW_HTTP_REDIRECTS", true, &settings->follow_redirects, error));
    TALLY_TRY(read_flag("MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER", true,
                        &settings->respect_retry_after, error));
    TALLY_TRY(read_timeout(&settings->timeout, error));
    TALLY_TRY(check(settings, &parts, error));

    /* Where MLflow's client looks next, through its HTTP library. */
    if (!settings->server_certificate)
        settings->server_certificate = keep(settings, variable("REQUESTS_CA_BUNDLE"));
    if (!settings->server_certificate)
        settings->server_certificate = keep(settings, variable("CURL_CA_BUNDLE"));
    return settings->out_of_memory ? tally_fail_memory(error) : TALLY_OK;
}

void tally_mlflow_settings_free(tally_mlflow_settings *settings) {
    tally_names_free(&settings->texts);
    tally_names_free(&settings->secrets);
}

static size_t longest_secret_at(const tally_names *secrets, const char *text, size_t length) {
    size_t longest = 0;
    for (size_t i = 0; i < secrets->count; i++) {
        size_t secret_length = strlen(secrets->texts[i]);
        if (secret_length > longest && secret_length <= length &&
            memcmp(text, secrets->texts[i], secret_length) == 0)
            longest = secret_length;
    }
    return longest;
}

void tally_mlflow_redact(const tally_mlflow_settings *settings, const char *text, size_t length,
                         char *out, size_t size) {
    size_t used = 0;
    for (size_t at = 0; at < length && used + sizeof "***" <= size;) {
        size_t secret = longest_secret_at(&settings->secrets, text + at, length - at);
        if (secret) {
            memset(out + used, '*', 3);
            used += 3;
            at += secret;
        } else {
            out[used++] = isspace((uint8_t)text[at]) ? ' ' : text[at];
            at++;
        }
    }
    out[used] = 0;
}
