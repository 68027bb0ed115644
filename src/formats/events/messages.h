/* Decoding the protocol buffers of an event file, as far as scalars need. */
#ifndef TALLY_FORMATS_EVENTS_MESSAGES_H
#define TALLY_FORMATS_EVENTS_MESSAGES_H

#include "formats/findings.h"

typedef struct tally_event_message {
    double wall_time;
    int64_t step;
    tally_cursor summary; /* Empty if it has none. */
    bool is_restart;      /* A session's START, which supersedes the points at or after `step`. */
    bool is_other;        /* A graph, a profile or the like. */
} tally_event_message;

/* False if it is malformed. */
bool tally_decode_event(const uint8_t *bytes, size_t count, tally_event_message *event);

typedef enum tally_summary_form {
    TALLY_SUMMARY_OTHER,
    TALLY_SUMMARY_SIMPLE, /* Always a scalar. */
    TALLY_SUMMARY_TENSOR  /* Of one number: a scalar if its tag's plugin is that of scalars. */
} tally_summary_form;

typedef enum tally_plugin {
    TALLY_PLUGIN_NONE,
    TALLY_PLUGIN_SCALARS,
    TALLY_PLUGIN_HPARAMS,
    TALLY_PLUGIN_HISTOGRAMS,
    TALLY_PLUGIN_TEXT,
    TALLY_PLUGIN_IMAGES,
    TALLY_PLUGIN_OTHER
} tally_plugin;

typedef struct tally_summary_value {
    const uint8_t *start; /* Its bytes end where the summary then stands. */
    tally_cursor tag;
    tally_summary_form form;
    tally_value number;
    tally_plugin plugin; /* Writers may name it only with a tag's first value. */
    tally_cursor plugin_content;
} tally_summary_value;

/* Takes the next value from a summary. False at its end, or if it is malformed, which fails it. */
bool tally_decode_value(tally_cursor *summary, tally_summary_value *value);

/* Adds the hyperparameters in that plugin's content, if it has any, to the config. */
tally_status tally_decode_hparams(tally_cursor content, tally_findings *findings, bool *found,
                                  tally_error *error);

#endif
