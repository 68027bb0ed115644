/* A metric's options: checking them, comparing them, and the names of the series that they give. */
#ifndef TALLY_REDUCE_OPTIONS_H
#define TALLY_REDUCE_OPTIONS_H

#include "base/buffer.h"
#include "base/limits.h"
#include "reduce/endings.h"
#include "reduce/quantiles.h"
#include "reduce/reducers.h"

/* A metric on both step and epoch has a series for each, and its plain name shows the later. */
typedef enum tally_period {
    TALLY_PERIOD_STEP = 0,
    TALLY_PERIOD_EPOCH = 1,
    TALLY_PERIOD_PLAIN = 2,
    TALLY_PERIOD_COUNT = 3
} tally_period;

/* `verb` is what was to be done with the name, such as "log". */
tally_status tally_check_name(const char *verb, const char *name, size_t length,
                              tally_error *error);

/* Refuses options that make no sense, and gives equal options equal fields. Their quantiles then
 * lie in `room`. */
tally_status tally_options_settle(tally_metric_options *options, const char *name,
                                  tally_quantile_list *room, tally_error *error);

/* A copy that owns its quantiles. False if memory is short; free it either way. */
bool tally_options_copy(tally_metric_options *copy, const tally_metric_options *options);
void tally_options_free(tally_metric_options *copy);

typedef struct tally_option_text {
    char text[256];
} tally_option_text;

/* Whether settled options differ, `prog_bar` aside. If so, spells each side of one difference. */
bool tally_options_differ(const tally_metric_options *a, const tally_metric_options *b,
                          tally_option_text *a_text, tally_option_text *b_text);

/* A metric's name and options, `prog_bar` aside, as frames and saved states hold them. */
typedef struct tally_declaration {
    char name[TALLY_MAX_SERIES_BYTES + 1];
    tally_metric_options options;
    const char *label; /* As in a metric. Like the quantiles, it points into the bytes read. */
} tally_declaration;

void tally_put_declaration(tally_buffer *out, const char *name, const tally_metric_options *options,
                           const char *label);
/* False for nonsense. The options come back settled. */
bool tally_get_declaration(tally_cursor *in, tally_declaration *declaration);

static inline bool tally_is_pair(const tally_metric_options *options) {
    return options->on_step && options->on_epoch;
}

/* The reducers of the metric's own windows. A rate has other windows than the reducers beside it,
 * so the table gives it a metric of its own. */
static inline unsigned tally_own_reducers(const tally_metric_options *options) {
    return options->reduce == TALLY_RATE ? TALLY_RATE : options->reduce & ~(unsigned)TALLY_RATE;
}

/* A loop over the metric's own measures, in the order of its series. */
#define TALLY_EACH_MEASURE(measure, options)                                                       \
    for (tally_measure measure = {0};                                                              \
         tally_next_measure(tally_own_reducers(options), (options)->quantiles, &(measure));)

const char *tally_period_suffix(tally_period period);

typedef struct tally_series_name {
    char text[TALLY_MAX_SERIES_BYTES + TALLY_MAX_QUANTILE_BYTES + 32];
    size_t length;
} tally_series_name;

/* `measure` is the name of one. Unless the metric is a pair, every period gives the same name. */
void tally_name_series(const char *name, const tally_metric_options *options, const char *measure,
                       tally_period period, tally_series_name *series);

/* Puts one of the metric's endings into what tally_name_series gave for that period. */
void tally_add_ending(const tally_metric_options *options, uint32_t ending, tally_period period,
                      tally_series_name *series);

/* Steps through all the names that a metric takes. `*position` starts at 0. */
bool tally_next_series_name(const char *name, const tally_metric_options *options, int world_size,
                            unsigned *position, tally_series_name *series);

#endif
