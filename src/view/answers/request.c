#include "view/answers/request.h"

#include <ctype.h>

#include "base/array.h"
#include "base/thread.h"
#include "formats/table/numeral.h"

void tally_request_free(tally_request *request) {
    free((void *)request->runs);
    tally_buffer_free(&request->document.text);
}

const char *tally_request_text(const tally_request *request, const char *key) {
    for (size_t index = request->parameter_count; index--;)
        if (strcmp(request->parameters[index].key, key) == 0)
            return request->parameters[index].value;
    return NULL;
}

bool tally_request_flag(const tally_request *request, const char *key) {
    const char *text = tally_request_text(request, key);
    return text && *text && strcmp(text, "0") != 0;
}

tally_status tally_request_need(const tally_request *request, const char *key, const char **text,
                                tally_error *error) {
    *text = tally_request_text(request, key);
    return *text ? TALLY_OK : tally_fail(error, TALLY_INVALID, "\"%s\" is missing", key);
}

tally_status tally_request_number(const tally_request *request, const char *key, double least,
                                  double most, double *number, tally_error *error) {
    const char *text = tally_request_text(request, key);
    if (!text)
        return TALLY_OK;
    tally_numeral numeral;
    tally_scan_numeral(tally_text_from(text), &numeral);
    bool is_number = *text && numeral.kind != TALLY_NUMERAL_TEXT;
    if (is_number)
        *number = tally_to_double(numeral.value);
    if (!is_number || !(*number >= least && *number <= most))
        return tally_fail(error, TALLY_INVALID,
                          "\"%s\" takes a number from %g to %g, not \"%.80s\"", key, least, most,
                          text);
    return TALLY_OK;
}

static bool take_place(const char **at, size_t *place) {
    if (!isdigit((unsigned char)**at))
        return false;
    char *end;
    *place = strtoul(*at, &end, 10);
    *at = end;
    return true;
}

tally_status tally_request_places(const char *list, bool *chosen, size_t count,
                                  tally_error *error) {
    for (const char *at = list; *at; at += *at == ',') {
        size_t first = 0, last = 0;
        bool is_sound = take_place(&at, &first);
        last = first;
        if (is_sound && *at == '-') {
            at++;
            is_sound = take_place(&at, &last);
        }
        if (!is_sound || (*at && *at != ','))
            return tally_fail(error, TALLY_INVALID, "\"%.80s\" is not a list such as 0,3,5-9",
                              list);
        if (first <= last && first < count)
            memset(chosen + first, true, (last < count ? last + 1 : count) - first);
    }
    return TALLY_OK;
}

static tally_status choose_runs(tally_request *request, const char *list, tally_error *error) {
    tally_board *board = request->board;
    TALLY_HOLD(&board->lock);
    bool *chosen = TALLY_RESERVE(request->runs, request->run_capacity, board->run_count)
                       ? calloc(board->run_count + 1, sizeof *chosen)
                       : NULL;
    if (!chosen)
        return tally_fail_memory(error);
    tally_status status =
        list ? tally_request_places(list, chosen, board->run_count, error) : TALLY_OK;
    for (size_t id = 0; id < board->run_count; id++)
        if ((!list || chosen[id]) && !board->runs[id]->standing.gone)
            request->runs[request->run_count++] = board->runs[id];
    free(chosen);
    return status;
}

tally_status tally_request_runs(tally_request *request, tally_error *error) {
    return choose_runs(request, tally_request_text(request, "runs"), error);
}

tally_status tally_request_run(tally_request *request, tally_error *error) {
    const char *id;
    TALLY_TRY(tally_request_need(request, "run", &id, error));
    TALLY_TRY(choose_runs(request, id, error));
    return request->run_count == 1
               ? TALLY_OK
               : tally_fail(error, TALLY_UNSUPPORTED, "there is no run \"%.80s\"", id);
}

tally_status tally_request_configs(const tally_request *request, tally_config_table *configs,
                                   tally_error *error) {
    configs->run_count = request->run_count;
    for (size_t index = 0; index < request->run_count; index++) {
        TALLY_LOOK_AT(&request->runs[index]->loader, run);
        if (!tally_config_table_add(configs, run->config.settings, run->config.count))
            return tally_fail_memory(error);
    }
    return TALLY_OK;
}
