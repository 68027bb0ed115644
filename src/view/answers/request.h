/* A request while it is answered, and reading its parameters. */
#ifndef TALLY_VIEW_ANSWERS_REQUEST_H
#define TALLY_VIEW_ANSWERS_REQUEST_H

#include "view/answers.h"
#include "view/runs/settings.h"

typedef struct tally_request {
    tally_board *board;
    const tally_parameter *parameters;
    size_t parameter_count;
    tally_board_run **runs; /* Those of `runs`, or the one of `run`. */
    size_t run_count, run_capacity;
    tally_json document; /* With its object open. */
} tally_request;

void tally_request_free(tally_request *request);

/* NULL if it is not given. */
const char *tally_request_text(const tally_request *request, const char *key);
bool tally_request_flag(const tally_request *request, const char *key);
tally_status tally_request_need(const tally_request *request, const char *key, const char **text,
                                tally_error *error);
/* Leaves `number` as it is if it is not given. */
tally_status tally_request_number(const tally_request *request, const char *key, double least,
                                  double most, double *number, tally_error *error);
/* Sets the flag of each place below `count` that a list such as "0,3,5-9" has. */
tally_status tally_request_places(const char *list, bool *chosen, size_t count, tally_error *error);

/* Each sets the request's runs. */
tally_status tally_request_runs(tally_request *request, tally_error *error);
tally_status tally_request_run(tally_request *request, tally_error *error);

/* Of the request's runs. The caller frees the table, also after a failure. */
tally_status tally_request_configs(const tally_request *request, tally_config_table *configs,
                                   tally_error *error);

#endif
