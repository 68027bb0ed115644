/* The client for http and https, over libcurl. */
#include "sinks/mlflow/api.h"

#if TALLY_HAVE_CURL

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/library.h"
#include "sinks/mlflow/uri.h"

enum { MAX_REPLY_MIB = 64, MAX_REDIRECTS = 5, CONNECT_TIMEOUT = 10 };

#define CURL_FUNCTIONS(X)                                                                          \
    X(global_init)                                                                                 \
    X(easy_init)                                                                                   \
    X(easy_setopt)                                                                                 \
    X(easy_perform)                                                                                \
    X(easy_getinfo)                                                                                \
    X(easy_strerror)                                                                               \
    X(easy_cleanup)                                                                                \
    X(slist_append)                                                                                \
    X(slist_free_all)

typedef struct curl_functions {
#define MEMBER(name) __typeof__(curl_##name) *(name);
    CURL_FUNCTIONS(MEMBER)
} curl_functions;

typedef struct http_client {
    const tally_mlflow_settings *settings;
    tally_sink_context *context;
    curl_functions curl;
    CURL *handle; /* One for all requests, so that the connection is kept. */
    struct curl_slist *json_headers, *file_headers;
    tally_buffer url;
    bool is_upload;
    tally_cursor unsent; /* Of the request's body. */
    tally_buffer body;   /* Of the reply, as are the next two. */
    bool too_large;
    char failure[CURL_ERROR_SIZE];
} http_client;

static tally_status load_curl(curl_functions *curl, tally_error *error) {
#define SYMBOL(name) {"curl_" #name, offsetof(curl_functions, name)},
    static const tally_symbol symbols[] = {CURL_FUNCTIONS(SYMBOL)};
    static const char *const files[] = {"libcurl.so.4", "libcurl-gnutls.so.4", NULL};
    static const tally_library library = {files, "libcurl4 (or libcurl)", symbols,
                                          sizeof symbols / sizeof *symbols};
    return tally_library_load(&library, "the MLflow sink", curl, error);
}

static size_t give_body(char *bytes, size_t size, size_t count, void *self) {
    tally_cursor *unsent = &((http_client *)self)->unsent;
    size_t left = tally_cursor_left(unsent), length = size * count < left ? size * count : left;
    tally_get_into(unsent, bytes, length);
    return length;
}

/* When a kept connection ends with no reply, libcurl sends the request again by itself, which would
 * store a batch or make a run twice. It cannot if the body will not go back to its start. */
static int refuse_rewind(void *self, curl_off_t offset, int origin) {
    (void)self, (void)offset, (void)origin;
    return CURL_SEEKFUNC_FAIL;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *self) {
    http_client *http = self;
    http->too_large = http->body.length + size * count > (size_t)MAX_REPLY_MIB << 20;
    if (http->too_large)
        return 0;
    tally_put_bytes(&http->body, bytes, size * count);
    return http->body.failed ? 0 : size * count;
}

static int stop_if_abandoned(void *self, curl_off_t to_receive, curl_off_t received,
                             curl_off_t to_send, curl_off_t sent) {
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return tally_sink_is_abandoned(((http_client *)self)->context);
}

static int close_on_exec(void *self, curl_socket_t descriptor, curlsocktype purpose) {
    (void)self, (void)purpose;
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

static bool add_header(http_client *http, struct curl_slist **list, const char *name,
                       const char *value) {
    if (!value)
        return true;
    TALLY_SCOPED(tally_buffer_free) tally_buffer line = {0};
    tally_put_format(&line, "%s: %s", name, value);
    const char *text = tally_buffer_text(&line);
    struct curl_slist *headers = text ? http->curl.slist_append(*list, text) : NULL;
    if (headers)
        *list = headers;
    return headers;
}

#define SET(option, value) (http->curl.easy_setopt(http->handle, option, value) == CURLE_OK)

static bool make_headers(http_client *http, struct curl_slist **list, const char *type) {
    return add_header(http, list, "Content-Type", type) &&
           add_header(http, list, "User-Agent", "steptally/" TALLY_VERSION) &&
           add_header(http, list, "Expect", "") && /* Saves a round trip before each batch. */
           add_header(http, list, "Authorization", http->settings->authorization) &&
           add_header(http, list, "X-MLFLOW-WORKSPACE", http->settings->workspace);
}

static bool set_transfer(http_client *http) {
    return SET(CURLOPT_NOSIGNAL, 1L) && SET(CURLOPT_TIMEOUT, http->settings->timeout) &&
           SET(CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT) &&
           SET(CURLOPT_ERRORBUFFER, http->failure) && SET(CURLOPT_WRITEFUNCTION, take_body) &&
           SET(CURLOPT_WRITEDATA, http) && SET(CURLOPT_XFERINFOFUNCTION, stop_if_abandoned) &&
           SET(CURLOPT_XFERINFODATA, http) && SET(CURLOPT_NOPROGRESS, 0L) &&
           SET(CURLOPT_READFUNCTION, give_body) && SET(CURLOPT_READDATA, http) &&
           SET(CURLOPT_SEEKFUNCTION, refuse_rewind) && SET(CURLOPT_SOCKOPTFUNCTION, close_on_exec);
}

static bool set_request(http_client *http, const char *url, const tally_cursor *body) {
    if (!url || !SET(CURLOPT_URL, url) || !SET(CURLOPT_UPLOAD, (long)http->is_upload) ||
        !SET(CURLOPT_HTTPHEADER, http->is_upload ? http->file_headers : http->json_headers))
        return false;
    if (!body)
        return SET(CURLOPT_HTTPGET, 1L);
    http->unsent = *body;
    long length = (long)tally_cursor_left(body);
    if (http->is_upload)
        return SET(CURLOPT_INFILESIZE, length);
    return SET(CURLOPT_POST, 1L) && SET(CURLOPT_POSTFIELDSIZE, length);
}

static bool set_tls(http_client *http) {
    const tally_mlflow_settings *settings = http->settings;
    if (settings->client_certificate && !SET(CURLOPT_SSLCERT, settings->client_certificate))
        return false;
    if (settings->insecure_tls)
        return SET(CURLOPT_SSL_VERIFYPEER, 0L) && SET(CURLOPT_SSL_VERIFYHOST, 0L);
    if (!settings->server_certificate)
        return true;
    /* The bundle replaces the system's authorities. Not every TLS library has a folder of them. */
    http->curl.easy_setopt(http->handle, CURLOPT_CAPATH, NULL);
    return SET(CURLOPT_CAINFO, settings->server_certificate);
}

static tally_status open_client(void *self, const char *uri, tally_sink_context *context,
                                tally_error *error) {
    (void)uri;
    http_client *http = self;
    http->context = context;
    TALLY_TRY(load_curl(&http->curl, error));
    /* Never undone, since the job may use libcurl too, on any thread. */
    if (http->curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        http->handle = http->curl.easy_init();
    if (!http->handle || !make_headers(http, &http->json_headers, "application/json") ||
        !make_headers(http, &http->file_headers, "application/octet-stream") ||
        !set_transfer(http) || !set_tls(http))
        return tally_fail(error, TALLY_NO_MEMORY, "cannot set libcurl up for the MLflow sink");
    return TALLY_OK;
}

static tally_status explain(const http_client *http, CURLcode code, tally_error *error) {
    const char *reason = *http->failure ? http->failure : http->curl.easy_strerror(code);
    if (http->too_large)
        return tally_fail(error, TALLY_INVALID,
                          "the reply is over %d MiB: check that the URI is an MLflow server's",
                          MAX_REPLY_MIB);
    if (http->body.failed)
        return tally_fail_memory(error);
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return tally_fail(error, TALLY_INVALID,
                          "%s: set MLFLOW_TRACKING_SERVER_CERT_PATH to a PEM file with the "
                          "server's certificate authority",
                          reason);
    case CURLE_SSL_CERTPROBLEM:
        return tally_fail(error, TALLY_INVALID,
                          "%s: set MLFLOW_TRACKING_CLIENT_CERT_PATH to one PEM file with the "
                          "certificate and its key",
                          reason);
    case CURLE_SEND_FAIL_REWIND:
        return tally_fail(error, TALLY_IO, "the connection ended before the reply");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return tally_fail(error, TALLY_INVALID, "%s: check the URI", reason);
    default:
        return tally_fail(error, TALLY_IO, "%s", reason);
    }
}

/* One request to `http->url`. libcurl owns `*location`, which is NULL unless it is redirected. */
static tally_status perform(http_client *http, const tally_cursor *body, long *status,
                            char **location, tally_error *error) {
    if (!set_request(http, tally_buffer_text(&http->url), body))
        return tally_fail_memory(error);
    tally_buffer_clear(&http->body);
    http->too_large = false;
    http->failure[0] = 0;
    tally_hold_standard_descriptors();
    CURLcode code = http->curl.easy_perform(http->handle);
    if (code != CURLE_OK)
        return explain(http, code, error);
    http->curl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, status);
    http->curl.easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, location);
    return TALLY_OK;
}

/* Neither credentials nor metrics go anywhere but to the server that the user named. */
static tally_status redirect(http_client *http, const char *location, tally_error *error) {
    tally_uri from = tally_uri_split((const char *)http->url.data), to = tally_uri_split(location);
    if (!http->settings->follow_redirects)
        return tally_fail(error, TALLY_INVALID,
                          "the server redirects, and MLFLOW_ALLOW_HTTP_REDIRECTS is false");
    if (!tally_uri_same_server(&from, &to))
        return tally_fail(error, TALLY_INVALID,
                          "the server redirects to %.*s%.*s, and nothing is sent to another "
                          "server: if MLflow is there, use that URI",
                          (int)to.scheme.length, to.scheme.text, (int)to.host.length, to.host.text);
    tally_buffer_clear(&http->url);
    tally_put_text(&http->url, location);
    return TALLY_OK;
}

static tally_status request(http_client *http, const char *path, const tally_cursor *body,
                            tally_mlflow_reply *reply, tally_error *error) {
    tally_buffer_clear(&http->url);
    tally_put_format(&http->url, "%s%s%s", http->settings->address,
                     http->is_upload ? TALLY_MLFLOW_ARTIFACTS : "/api/2.0/mlflow/", path);
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        long status = 0;
        char *location = NULL;
        TALLY_TRY(perform(http, body, &status, &location, error));
        if (!location) {
            reply->status = (int)status;
            reply->body = (const char *)http->body.data;
            reply->length = http->body.length;
#if LIBCURL_VERSION_NUM >= 0x074200
            curl_off_t seconds = 0;
            http->curl.easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &seconds);
            reply->retry_after = (double)seconds;
#endif
            return TALLY_OK;
        }
        TALLY_TRY(redirect(http, location, error));
    }
    return tally_fail(error, TALLY_INVALID, "the server redirects more than %d times",
                      MAX_REDIRECTS);
}

static tally_status call(void *self, const char *path, const char *body, tally_mlflow_reply *reply,
                         tally_error *error) {
    tally_cursor json = tally_cursor_over(body, body ? strlen(body) : 0);
    ((http_client *)self)->is_upload = false;
    return request(self, path, body ? &json : NULL, reply, error);
}

tally_status tally_mlflow_http_upload(void *self, const char *path, tally_cursor file,
                                      tally_mlflow_reply *reply, tally_error *error) {
    ((http_client *)self)->is_upload = true;
    return request(self, path, &file, reply, error);
}

static void release(void *self) {
    http_client *http = self;
    if (http->handle)
        http->curl.easy_cleanup(http->handle);
    if (http->json_headers)
        http->curl.slist_free_all(http->json_headers);
    if (http->file_headers)
        http->curl.slist_free_all(http->file_headers);
    tally_buffer_free(&http->url);
    tally_buffer_free(&http->body);
    free(http);
}

tally_status tally_mlflow_http_client(const tally_mlflow_settings *settings,
                                      tally_mlflow_client *client, tally_error *error) {
    http_client *http = calloc(1, sizeof *http);
    if (!http)
        return tally_fail_memory(error);
    http->settings = settings;
    *client = (tally_mlflow_client){sizeof *client, http, open_client, call, release};
    return TALLY_OK;
}

#else

tally_status tally_mlflow_http_client(const tally_mlflow_settings *settings,
                                      tally_mlflow_client *client, tally_error *error) {
    (void)settings, (void)client;
    return tally_fail(error, TALLY_UNSUPPORTED,
                      "the MLflow sink needs libcurl, and steptally was built without it: install "
                      "the packages libcurl4-openssl-dev and libjansson-dev (or libcurl-devel and "
                      "jansson-devel), then build steptally again");
}

tally_status tally_mlflow_http_upload(void *self, const char *path, tally_cursor file,
                                      tally_mlflow_reply *reply, tally_error *error) {
    (void)self, (void)path, (void)file, (void)reply;
    return tally_mlflow_http_client(NULL, NULL, error);
}

#endif
