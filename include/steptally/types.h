/* What every steptally header shares: statuses, errors, values, rows, settings and events.
 *
 * Text is UTF-8 and ends with a NUL. A struct that may grow starts with its `size`, which whoever
 * fills the struct sets to its sizeof. The other structs keep their layout for good. */
#ifndef STEPTALLY_TYPES_H
#define STEPTALLY_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TALLY_VERSION "0.1.0"

#if defined(__GNUC__) && !defined(TALLY_HIDE_SYMBOLS)
#define TALLY_API __attribute__((visibility("default")))
#else
#define TALLY_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tally_status {
    TALLY_OK = 0,
    TALLY_INVALID = 1,     /* A bad argument. Nothing was changed. */
    TALLY_NO_MEMORY = 2,   /* An allocation failed. */
    TALLY_IO = 3,          /* A file or a server failed. */
    TALLY_FORMAT = 4,      /* Data is damaged, of an unknown kind, or of a newer version. */
    TALLY_BUSY = 5,        /* Another writer has the run. */
    TALLY_SYNC = 6,        /* The ranks disagree, or one of them is gone. */
    TALLY_NONFINITE = 7,   /* A metric with TALLY_NONFINITE_RAISE met a NaN or an infinity. */
    TALLY_CLOSED = 8,      /* The run is closed, has failed, or belongs to the parent process. */
    TALLY_UNSUPPORTED = 9, /* This build or machine lacks the feature. */
    TALLY_INTERRUPTED = 10 /* A callback of the caller's asked to stop. */
} tally_status;

/* Owned by the caller, and filled only on failure. Any call takes NULL in its place. */
typedef struct tally_error {
    tally_status status;
    char message[1020];
} tally_error;

typedef enum tally_kind { TALLY_INT = 0, TALLY_FLOAT = 1 } tally_kind;

typedef struct tally_value {
    tally_kind kind;
    union {
        int64_t as_int;
        double as_float;
    };
} tally_value;

static inline tally_value tally_int(int64_t number) {
    tally_value value;
    value.kind = TALLY_INT;
    value.as_int = number;
    return value;
}

static inline tally_value tally_float(double number) {
    tally_value value;
    value.kind = TALLY_FLOAT;
    value.as_float = number;
    return value;
}

static inline double tally_to_double(tally_value value) {
    return value.kind == TALLY_INT ? (double)value.as_int : value.as_float;
}

#define TALLY_VALUE_TEXT_SIZE 32

/* Writes the shortest text that reads back as `value`, in any locale, spelled as Python's repr
 * spells it: 3, 3.0, 1e-05, nan, -inf. Returns its length; a NUL follows it. */
TALLY_API size_t tally_value_text(tally_value value, char text[TALLY_VALUE_TEXT_SIZE]);

/* The series is a running total, which a reopened run continues. */
#define TALLY_POINT_TOTAL 1U

/* One series' value in one row. */
typedef struct tally_point {
    const char *name; /* Lives as long as the run or reader that gave it. */
    uint32_t series;  /* A small number that stands for `name` within that run or reader. */
    uint32_t flags;   /* TALLY_POINT_ bits. */
    tally_value value;
} tally_point;

typedef struct tally_row {
    size_t size;
    int64_t sequence; /* Rises with each row of a run, with gaps, and is never used twice. */
    int64_t step;
    int64_t epoch;
    double wall_time; /* Seconds since 1970, UTC. */
    size_t count;
    const tally_point *points; /* No series twice. */
} tally_row;

typedef enum tally_setting_kind {
    TALLY_SETTING_NULL = 0,
    TALLY_SETTING_BOOL = 1,   /* `number` is the int 0 or 1. */
    TALLY_SETTING_NUMBER = 2, /* In `number`. */
    TALLY_SETTING_TEXT = 3,   /* In `text`. */
    TALLY_SETTING_JSON = 4    /* `text` is JSON: a list, an empty mapping, an int beyond int64. */
} tally_setting_kind;

/* One leaf of a run's config. */
typedef struct tally_setting {
    /* Levels are joined by "/". Within a level, a backslash goes before a slash or a backslash. */
    const char *key;
    tally_setting_kind kind;
    tally_value number;
    const char *text;
} tally_setting;

#define TALLY_NO_RANK (-1)

/* Something that happened to a run, other than a row. */
typedef struct tally_event {
    size_t size;
    const char *kind; /* A short word, such as "nonfinite", "resume" or "config". */
    int64_t step;
    double wall_time;
    const char *message; /* For people. What a program needs is in the other fields. */
    const char *name;    /* The metric or config key that it concerns, or NULL. */
    int rank;            /* The rank on which it happened, or TALLY_NO_RANK. */
} tally_event;

/* How a run ended. */
typedef enum tally_outcome {
    TALLY_FINISHED = 0, /* Every rank closed it. */
    TALLY_FAILED = 1,   /* The job failed, or the ranks lost each other. */
    TALLY_EXITED = 2    /* The process ended without closing it. */
} tally_outcome;

/* A run id is 32 hexadecimal digits and a NUL. */
#define TALLY_RUN_ID_SIZE 33

/* The version of the library that is running, which may be newer than TALLY_VERSION. */
TALLY_API const char *tally_version(void);

#ifdef __cplusplus
}
#endif

#endif
