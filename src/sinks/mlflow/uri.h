/* Taking a tracking URI apart, chiefly to keep its credentials away from everything else. */
#ifndef TALLY_SINKS_MLFLOW_URI_H
#define TALLY_SINKS_MLFLOW_URI_H

#include "base/buffer.h"

/* A stretch of the URI's text. */
typedef struct tally_uri_part {
    const char *text;
    size_t length;
} tally_uri_part;

/* scheme://user:password@host/path?query. Without "://", all is the path. */
typedef struct tally_uri {
    tally_uri_part scheme; /* With its "://". */
    tally_uri_part user;
    tally_uri_part password;
    tally_uri_part host; /* With its port. */
    tally_uri_part path;
    tally_uri_part query; /* With any fragment. */
    /* "/", "?" or "#" comes before the last "@", which is taken to end the password anyway. */
    bool ambiguous;
} tally_uri;

tally_uri tally_uri_split(const char *text);

bool tally_uri_is_http(const tally_uri *uri);

/* Whether `to` is the same server as `from`, or that host's HTTPS on its usual port. */
bool tally_uri_same_server(const tally_uri *from, const tally_uri *to);

/* The URI without its credentials and query. */
void tally_uri_put_public(tally_buffer *out, const tally_uri *uri);

/* Percent-encoding. */
void tally_uri_put_encoded(tally_buffer *out, const char *text);
void tally_uri_put_decoded(tally_buffer *out, tally_uri_part part);

/* Whether `text` is "host:port" with no scheme, which MLflow might take for a folder. */
bool tally_uri_lacks_scheme(const char *text);

#endif
