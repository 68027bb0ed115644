#include "sinks/mlflow/reply.h"

#include <stdlib.h>

#if TALLY_HAVE_JANSSON
/* jansson's getters give 0 for a value of another type. */
#define JANSSON(reply, function, ...) ((reply).node ? (reply).jansson->function(__VA_ARGS__) : 0)
#else
/* The sink does not open, so there is never a reply. */
#define JANSSON(reply, function, ...) 0
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#endif

tally_status tally_reply_parse(const tally_jansson *jansson, const char *text, size_t length,
                               tally_reply *reply) {
    *reply = (tally_reply){jansson, NULL};
#if TALLY_HAVE_JANSSON
    json_error_t problem;
    json_t *root = jansson->json_loadb(text, length, JSON_ALLOW_NUL, &problem);
    reply->node = root;
    if (json_is_object(root))
        return TALLY_OK;
    tally_reply_free(reply);
    /* Of its failed allocations, jansson names some and leaves no message for others. */
    if (!root && (!*problem.text || json_error_code(&problem) == json_error_out_of_memory))
        return TALLY_NO_MEMORY;
#endif
    return TALLY_FORMAT;
}

void tally_reply_free(tally_reply *reply) {
#if TALLY_HAVE_JANSSON
    if (reply->node)
        reply->jansson->json_delete(reply->node);
#endif
    reply->node = NULL;
}

tally_reply tally_reply_member(tally_reply object, const char *key) {
    return (tally_reply){object.jansson, JANSSON(object, json_object_get, object.node, key)};
}

size_t tally_reply_count(tally_reply list) { return JANSSON(list, json_array_size, list.node); }

tally_reply tally_reply_item(tally_reply list, size_t index) {
    return (tally_reply){list.jansson, JANSSON(list, json_array_get, list.node, index)};
}

const char *tally_reply_text(tally_reply object, const char *key) {
    tally_reply member = tally_reply_member(object, key);
    const char *text = JANSSON(member, json_string_value, member.node);
    return text ? text : "";
}

int64_t tally_reply_int(tally_reply object, const char *key) {
    tally_reply member = tally_reply_member(object, key);
    const char *text = tally_reply_text(object, key);
    return *text ? strtoll(text, NULL, 10) : JANSSON(member, json_integer_value, member.node);
}

double tally_reply_double(tally_reply object, const char *key) {
    tally_reply member = tally_reply_member(object, key);
    const char *text = tally_reply_text(object, key);
    return *text ? strtod(text, NULL) : JANSSON(member, json_number_value, member.node);
}
