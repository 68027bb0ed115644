#include "sinks/mlflow/uri.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

static tally_uri_part between(const char *start, const char *end) {
    return (tally_uri_part){start, (size_t)(end - start)};
}

static bool same_part(tally_uri_part a, tally_uri_part b) {
    return a.length == b.length && strncasecmp(a.text, b.text, a.length) == 0;
}

static bool part_is(tally_uri_part part, const char *text) {
    return same_part(part, (tally_uri_part){text, strlen(text)});
}

/* Whether `text` starts with "host" or "host:port", rather than "user:password". */
static bool starts_with_host(const char *text) {
    const char *at = text + strcspn(text, ":/?#");
    if (*at == ':')
        at += 1 + strspn(at + 1, "0123456789");
    return *text == '[' || !*at || strchr("/?#", *at);
}

/* The last "@" before the query, since database URIs often have passwords that are not encoded. A
 * query starts with "?name=", after the host. */
static const char *find_end_of_credentials(const char *authority) {
    if (*authority == '/')
        return NULL;
    const char *found = NULL;
    for (const char *at = authority; *at; at++) {
        if (*at == '?' && at[strcspn(at, "=@")] == '=' && (found || starts_with_host(authority)))
            break;
        if (*at == '@')
            found = at;
    }
    return found;
}

tally_uri tally_uri_split(const char *text) {
    const char *end = text + strlen(text), *scheme_end = strstr(text, "://");
    tally_uri_part none = {text, 0};
    tally_uri uri = {none, none, none, none, between(text, end), none, false};
    if (!scheme_end)
        return uri;
    const char *at = scheme_end + 3;
    uri.scheme = between(text, at);

    const char *user_end = find_end_of_credentials(at);
    if (user_end) {
        const char *colon = memchr(at, ':', (size_t)(user_end - at));
        uri.user = between(at, colon ? colon : user_end);
        uri.password = between(colon ? colon + 1 : user_end, user_end);
        uri.ambiguous = at + strcspn(at, "/?#") < user_end;
        at = user_end + 1;
    }
    const char *path = at + strcspn(at, "/?#"), *query = path + strcspn(path, "?#");
    uri.host = between(at, path);
    uri.path = between(path, query);
    uri.query = between(*query ? query + 1 : end, end);
    return uri;
}

bool tally_uri_is_http(const tally_uri *uri) {
    return part_is(uri->scheme, "http://") || part_is(uri->scheme, "https://");
}

bool tally_uri_lacks_scheme(const char *text) {
    const char *end = text + strcspn(text, "/"), *port = end;
    while (port > text && isdigit((unsigned char)port[-1]))
        port--;
    return port < end && port > text + 1 && port[-1] == ':';
}

static tally_uri_part host_without_usual_port(const tally_uri *uri) {
    const char *usual = part_is(uri->scheme, "https://") ? ":443" : ":80";
    tally_uri_part host = uri->host;
    size_t length = strlen(usual);
    if (host.length > length && memcmp(host.text + host.length - length, usual, length) == 0)
        host.length -= length;
    return host;
}

bool tally_uri_same_server(const tally_uri *from, const tally_uri *to) {
    return !to->ambiguous &&
           (same_part(from->scheme, to->scheme) || part_is(to->scheme, "https://")) &&
           same_part(host_without_usual_port(from), host_without_usual_port(to));
}

void tally_uri_put_public(tally_buffer *out, const tally_uri *uri) {
    size_t path_length = uri->path.length;
    while (tally_uri_is_http(uri) && path_length && uri->path.text[path_length - 1] == '/')
        path_length--;
    tally_put_bytes(out, uri->scheme.text, uri->scheme.length);
    tally_put_bytes(out, uri->host.text, uri->host.length);
    tally_put_bytes(out, uri->path.text, path_length);
}

void tally_uri_put_encoded(tally_buffer *out, const char *text) {
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (*at < 0x80 && (isalnum(*at) || strchr("-._~", *at)))
            tally_put_u8(out, *at);
        else
            tally_put_format(out, "%%%02X", *at);
    }
}

void tally_uri_put_decoded(tally_buffer *out, tally_uri_part part) {
    const uint8_t *text = (const uint8_t *)part.text;
    for (size_t at = 0; at < part.length; at++) {
        uint8_t byte = text[at];
        if (byte == '%' && at + 2 < part.length && isxdigit(text[at + 1]) &&
            isxdigit(text[at + 2])) {
            char digits[] = {part.text[at + 1], part.text[at + 2], 0};
            byte = (uint8_t)strtoul(digits, NULL, 16);
            at += 2;
        }
        tally_put_u8(out, byte);
    }
}
