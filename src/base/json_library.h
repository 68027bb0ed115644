/* jansson, which parses JSON, loaded when it is first needed.
 *
 * Call its functions through the table: `jansson.json_object_get(object, "key")`. Its type tests,
 * such as json_is_string, are macros and work as they are. Code that uses either goes inside
 * `#if TALLY_HAVE_JANSSON`. */
#ifndef TALLY_BASE_JSON_LIBRARY_H
#define TALLY_BASE_JSON_LIBRARY_H

#include "base/error.h"

#if TALLY_HAVE_JANSSON
#include <jansson.h>

#define TALLY_JANSSON_FUNCTIONS(X)                                                                 \
    X(json_loadb)                                                                                  \
    X(json_delete) /* Frees what json_loadb gave. */                                               \
    X(json_dumpb)                                                                                  \
    X(json_object_get)                                                                             \
    X(json_object_size)                                                                            \
    X(json_object_iter)                                                                            \
    X(json_object_iter_next)                                                                       \
    X(json_object_iter_key)                                                                        \
    X(json_object_iter_value)                                                                      \
    X(json_array_size)                                                                             \
    X(json_array_get)                                                                              \
    X(json_string_value)                                                                           \
    X(json_string_length)                                                                          \
    X(json_integer_value)                                                                          \
    X(json_number_value)

typedef struct tally_jansson {
#define TALLY_MEMBER(name) __typeof__(name) *(name);
    TALLY_JANSSON_FUNCTIONS(TALLY_MEMBER)
#undef TALLY_MEMBER
} tally_jansson;
#else
typedef struct tally_jansson {
    char unused;
} tally_jansson;
#endif

/* TALLY_UNSUPPORTED if the build or the machine lacks jansson. The message starts with `feature`,
 * such as "reading JSONL", and names the package to install. There is nothing to release. */
tally_status tally_jansson_load(tally_jansson *jansson, const char *feature, tally_error *error);

#endif
