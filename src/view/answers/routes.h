/* Each adds the members of one answer to the request's document. */
#ifndef TALLY_VIEW_ANSWERS_ROUTES_H
#define TALLY_VIEW_ANSWERS_ROUTES_H

#include "view/answers/request.h"
#include "view/chart/curves.h"

typedef tally_status tally_route(tally_request *request, tally_error *error);

/* runs.c */
tally_route tally_answer_runs, tally_answer_names, tally_answer_settings, tally_answer_values,
    tally_answer_run, tally_answer_findings;
/* curves.c */
tally_route tally_answer_curves;
/* attachments.c */
tally_route tally_answer_attachments, tally_answer_contents;

/* The parameters of a chart. An end of the range that is not given is infinite. */
tally_status tally_request_chart(const tally_request *request, tally_curve_options *options,
                                 tally_error *error);

/* csv.c */
tally_status tally_answer_csv(tally_request *request, tally_sender *send, void *context,
                              tally_error *error);

#endif
