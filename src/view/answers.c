#include "view/answers.h"

#include "view/answers/routes.h"

static tally_route *find_route(const char *name) {
    static const struct {
        const char *name;
        tally_route *answer;
    } ROUTES[] = {{"runs", tally_answer_runs},         {"names", tally_answer_names},
                  {"settings", tally_answer_settings}, {"values", tally_answer_values},
                  {"curves", tally_answer_curves},     {"run", tally_answer_run},
                  {"findings", tally_answer_findings}, {"attachments", tally_answer_attachments},
                  {"contents", tally_answer_contents}};
    for (size_t index = 0; index < sizeof ROUTES / sizeof *ROUTES; index++)
        if (strcmp(name, ROUTES[index].name) == 0)
            return ROUTES[index].answer;
    return NULL;
}

tally_status tally_board_answer(tally_board *board, const char *route,
                                const tally_parameter *parameters, size_t count, tally_buffer *out,
                                tally_error *error) {
    tally_route *answer = find_route(route);
    if (!answer)
        return tally_fail(error, TALLY_UNSUPPORTED, "there is no answer \"%.80s\"", route);
    TALLY_SCOPED(tally_request_free)
    tally_request request = {.board = board, .parameters = parameters, .parameter_count = count};
    tally_json_open(&request.document, NULL, '{');
    TALLY_TRY(answer(&request, error));
    tally_json_close(&request.document, '}');
    tally_json_finish(&request.document, out);
    return out->failed ? tally_fail_memory(error) : TALLY_OK;
}

tally_status tally_board_csv(tally_board *board, const tally_parameter *parameters, size_t count,
                             tally_sender *send, void *context, tally_error *error) {
    TALLY_SCOPED(tally_request_free)
    tally_request request = {.board = board, .parameters = parameters, .parameter_count = count};
    return tally_answer_csv(&request, send, context, error);
}
