/* Any text as a tracking URI: its parts lie within it, and its password never reaches a message. */
#include "fuzzing.h"
#include "sinks/mlflow/settings.h"
#include "sinks/mlflow/spelling.h"
#include "sinks/mlflow/uri.h"

static void check_parts(const char *text) {
    tally_uri uri = tally_uri_split(text);
    const tally_uri_part parts[] = {uri.scheme, uri.user, uri.password,
                                    uri.host,   uri.path, uri.query};
    const char *end = text;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (!parts[i].length)
            continue;
        require(parts[i].text >= end);
        end = parts[i].text + parts[i].length;
    }
    require(end <= text + strlen(text));
    require(tally_uri_same_server(&uri, &uri) == !uri.ambiguous);
}

static void check_encoding(const char *text) {
    tally_buffer encoded = {0}, decoded = {0};
    tally_uri_put_encoded(&encoded, text);
    tally_uri_put_decoded(&decoded, (tally_uri_part){tally_buffer_text(&encoded), encoded.length});
    require(!strcmp(tally_buffer_text(&decoded), text));
    tally_buffer_free(&encoded);
    tally_buffer_free(&decoded);
}

static void check_redaction(const char *text) {
    tally_mlflow_settings settings;
    tally_uri_part password = tally_uri_split(text).password;
    if (tally_mlflow_settings_read(&settings, text, NULL) == TALLY_OK && password.length) {
        char said[64];
        tally_mlflow_redact(&settings, password.text, password.length, said, sizeof said);
        require(strspn(said, "*") == strlen(said));
    }
    tally_mlflow_settings_free(&settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    require(text);
    check_parts(text);
    check_encoding(text);
    check_redaction(text);
    char key[TALLY_MLFLOW_KEY_SIZE];
    tally_mlflow_respell(text, (uint32_t)size, size % 2, size % 8, key);
    require(tally_mlflow_is_legal(key, size % 8));
    free(text);
    return 0;
}
