/* The metrics that this rank logs, each with its open windows. */
#ifndef TALLY_REDUCE_TABLE_H
#define TALLY_REDUCE_TABLE_H

#include "base/names.h"
#include "base/warnings.h"
#include "reduce/options.h"
#include "reduce/window.h"

/* The fields of a row that a caller may set, as bits. */
typedef enum tally_field {
    TALLY_FIELD_STEP = 1,
    TALLY_FIELD_EPOCH = 2,
    TALLY_FIELD_WALL_TIME = 4,
    TALLY_FIELD_ASIDE = 32 /* No value: the row moves no counter. A frame uses the bits between. */
} tally_field;

typedef struct tally_fields {
    unsigned given; /* tally_field bits. */
    int64_t step;
    int64_t epoch;
    double wall_time;
} tally_fields;

/* The first value of a step that was not finite. */
typedef enum tally_met { TALLY_MET_NONE = 0, TALLY_MET_NAN = 1, TALLY_MET_INFINITY = 2 } tally_met;

#define TALLY_UNDECLARED UINT32_MAX

typedef struct tally_table tally_table;

/* A value goes into one window: `step` if the metric is on_step, else `epoch`. A pair's `step` is
 * appended to its `epoch` when it is committed, unless the table keeps its epochs apart. */
struct tally_metric {
    tally_table *table;
    tally_window step;
    tally_window epoch;
    tally_window *uncounted; /* A step rate's values from the commits since the last exchange. */
    tally_metric *rate;      /* Gets each value too, if the metric has a rate among others. */
    const char *name;
    char *label; /* What an adapter tells its other ranks of the metric, or NULL. */
    tally_metric_options options; /* It owns their quantiles. */
    uint32_t number;              /* In the table's names. */
    uint32_t reference;           /* How frames refer to it, or TALLY_UNDECLARED. */
    uint32_t machine;          /* If not 0, which machine it measures: other ranks may do so too. */
    uint8_t field;             /* A tally_field if it stands for one, else 0. */
    uint8_t met;               /* A tally_met, since the last commit, if it is to be told. */
    bool met_told : 1;         /* One is enough, unless the metric raises. */
    bool used : 1;             /* It has had a value. */
    bool has_more_windows : 1; /* A value goes into more than one: a rate's, or an epoch's apart. */
    bool is_rate_of_other : 1;
    bool restored : 1; /* A saved state made it, so the first definition sets `prog_bar`. */
};

/* Each has room for all metrics, so that logging never allocates. */
typedef struct tally_metric_list {
    tally_metric **items;
    size_t count;
    size_t capacity;
} tally_metric_list;

struct tally_table {
    tally_names names;
    tally_metric_list all;            /* By number; NULL where one was undefined. */
    tally_metric_list open_steps;     /* Those whose `step` is not empty. */
    tally_metric_list open_epochs;    /* Likewise `epoch`. */
    tally_metric_list open_uncounted; /* Likewise `uncounted`. */
    tally_metric_list nonfinite;      /* Those whose `met` is set. */
    tally_fields fields;              /* Logged since the last commit. */
    size_t step_count;                /* How often the step among those has changed. */
    tally_metric field_metrics[3];
    /* A pair's value goes into both of its windows, so that either can close without the other. */
    bool epochs_apart;
    tally_warnings *warnings; /* For a forgotten commit. NULL once told, and under an adapter. */
    int world_size;           /* The names of some series depend on it. */
    bool closed;
};

/* The table must not move afterwards. */
void tally_table_init(tally_table *table);
void tally_table_free(tally_table *table);

/* The tally_field of that name, or 0. */
unsigned tally_field_named(const char *name);

/* The metric of that name, which may stand for a field, or NULL. */
tally_metric *tally_table_find(tally_table *table, const char *name);

/* The metric that takes the name `series`, or NULL. */
const tally_metric *tally_table_owner(const tally_table *table, const char *series, size_t length);

/* Whether the name may be logged with these settled options, `prog_bar` aside. */
tally_status tally_table_check(tally_table *table, const char *name,
                               const tally_metric_options *options, tally_error *error);

/* Adds a name that is new and has been checked. `label` may be NULL. */
tally_status tally_table_add(tally_table *table, const char *name,
                             const tally_metric_options *options, const char *label,
                             tally_metric **metric, tally_error *error);

/* tally_log_samples, for samples of any form. */
tally_status tally_log_formed(tally_metric *metric, const tally_samples *samples,
                              tally_samples_form form, tally_value weight, tally_error *error);

/* Warns, once, that the open step windows hold the values of many steps, if there are any. */
void tally_table_tell_of_steps(tally_table *table);

/* The functions below keep the lists true. */

static inline void tally_list_push(tally_metric_list *list, tally_metric *metric) {
    list->items[list->count++] = metric;
}

/* Moves the step windows' values on to the epoch windows and the rates, and forgets the fields and
 * the non-finite values. False if memory is short. */
bool tally_table_end_step(tally_table *table);
void tally_table_clear_uncounted(tally_table *table);
/* Forgets all but the epoch windows. */
void tally_table_clear_steps(tally_table *table);
void tally_table_clear_epochs(tally_table *table);
/* Makes the list true again after some epoch windows were cleared one by one. */
void tally_table_unlist_empty_epochs(tally_table *table);

#endif
