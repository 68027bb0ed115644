/* What every steptally header shares: statuses, errors, values, rows, settings and events.
 *
 * Text is UTF-8 and ends with a NUL. A struct that may grow starts with its `size`, which whoever
 * fills the struct sets to its sizeof. The other structs keep their layout for good. */
#ifndef STEPTALLY_TYPES_H
#define STEPTALLY_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TALLY_VERSION "0.2.0"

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

/* A value of the kind TALLY_INT. */
static inline tally_value tally_int(int64_t number) {
    tally_value value;
    value.kind = TALLY_INT;
    value.as_int = number;
    return value;
}

/* A value of the kind TALLY_FLOAT. */
static inline tally_value tally_float(double number) {
    tally_value value;
    value.kind = TALLY_FLOAT;
    value.as_float = number;
    return value;
}

/* The nearest double. An int beyond 2^53 may be rounded. */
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

/* ---- Attachments: what a row carries besides scalars ---- */

/* Each is a bit, so that a set of kinds is an unsigned. */
typedef enum tally_attachment_kind {
    TALLY_ATTACHMENT_HISTOGRAM = 1,
    TALLY_ATTACHMENT_TEXT = 2,
    TALLY_ATTACHMENT_TABLE = 4,
    TALLY_ATTACHMENT_IMAGE = 8
} tally_attachment_kind;

#define TALLY_ALL_ATTACHMENTS 15U

typedef struct tally_histogram {
    size_t bucket_count;
    const double *edges;   /* One more than buckets. They are finite, and never fall. */
    const int64_t *counts; /* One for each bucket. */
    int64_t count;         /* Of the finite values, which the buckets hold. */
    int64_t nonfinite;     /* NaNs and infinities, which no other field takes in. */
    double min, max, sum;
} tally_histogram;

/* UTF-8 that may hold NULs. In one that the library gives, another NUL follows it. */
typedef struct tally_string {
    const char *bytes;
    size_t length;
} tally_string;

typedef struct tally_media_cell {
    tally_setting_kind kind; /* TALLY_SETTING_NULL for an empty cell. */
    tally_value number;
    tally_string text;
} tally_media_cell;

typedef struct tally_media_table {
    size_t column_count;
    const char *const *columns; /* No name twice. */
    size_t row_count;
    const tally_media_cell *cells; /* Row by row. */
} tally_media_table;

typedef struct tally_image {
    const void *data; /* The bytes of a file. */
    size_t length;
    const char *type; /* "image/png" or "image/jpeg". */
    uint32_t width, height;
    tally_string caption; /* Its `bytes` are NULL if there is none. */
} tally_image;

typedef struct tally_attachment {
    const char *name;
    tally_attachment_kind kind;
    int rank; /* The lowest that gave to it; TALLY_NO_RANK for a histogram, or if unknown. */
    union {   /* By `kind`. NULL in one that a reader has only listed. */
        const void *content;
        const tally_histogram *histogram;
        const tally_string *text;
        const tally_media_table *table;
        const tally_image *image;
    };
    /* A reader sets these two. */
    uint64_t stored_bytes;
    uint64_t place[2]; /* Where tally_reader_fetch finds the content. */
} tally_attachment;

/* ---- Rows and events ---- */

typedef struct tally_row {
    size_t size;
    int64_t sequence; /* Rises with each row of a run, with gaps, and is never used twice. */
    int64_t step;
    int64_t epoch;
    double wall_time; /* Seconds since 1970, UTC. */
    size_t count;
    const tally_point *points; /* No series twice. */
    /* Only for a reader or a sink that asks for them. A name may repeat. */
    size_t attachment_count;
    const tally_attachment *attachments;
    bool is_aside; /* From the run's course: its caller chose its step, and it moved no counter. */
} tally_row;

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
