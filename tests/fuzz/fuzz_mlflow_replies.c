/* Any bytes as a server's replies to the MLflow sink, a line each: three digits of status, then the
 * body. The target stands in for the run that would drive the sink, so there is no thread. */
#include <string.h>
#include <time.h>

#include "fuzzing.h"
#include "sinks/mlflow/api.h"

typedef struct script {
    const char *at, *end;
} script;

static tally_status open_client(void *self, const char *uri, tally_sink_context *context,
                                tally_error *error) {
    (void)self, (void)uri, (void)context, (void)error;
    return TALLY_OK;
}

static tally_status answer(void *self, const char *path, const char *body,
                           tally_mlflow_reply *reply, tally_error *error) {
    (void)body, (void)error;
    script *replies = self;
    require(!strpbrk(path, " \r\n#"));
    if (replies->end - replies->at < 3)
        return TALLY_INVALID;
    for (int digit = 0; digit < 3; digit++)
        reply->status = reply->status * 10 + (*replies->at++ & 15);
    const char *end = memchr(replies->at, '\n', (size_t)(replies->end - replies->at));
    reply->body = replies->at;
    reply->length = (size_t)((end ? end : replies->end) - replies->at);
    replies->at += reply->length + (end != NULL);
    return TALLY_OK;
}

/* ---- In place of the run ---- */

static char note[TALLY_MLFLOW_NOTE_SIZE];

tally_status tally_sink_keep_note(tally_sink_context *context, const char *text,
                                  tally_error *error) {
    (void)context, (void)error;
    require(snprintf(note, sizeof note, "%s", text) < (int)sizeof note);
    return TALLY_OK;
}

void tally_sink_warn(tally_sink_context *context, const char *text) { (void)context, (void)text; }
void tally_sink_retry_after(tally_sink_context *context, double time) { (void)context, (void)time; }
void tally_sink_give_up(tally_sink_context *context) { (void)context; }
void tally_sink_save_soon(tally_sink_context *context) { (void)context; }
void tally_sink_start_over(tally_sink_context *context) { (void)context; }
void tally_sink_report_progress(tally_sink_context *context) { (void)context; }
bool tally_sink_is_abandoned(const tally_sink_context *context) { return !context; }

/* The library's clock leaps, so that no back-off sleeps. */
/* NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*) */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    static time_t seconds;
    (void)clock;
    *now = (struct timespec){.tv_sec = seconds += 10};
    return 0;
}

static void deliver(const tally_sink *sink) {
    static const tally_setting config[] = {{.key = "lr", .kind = TALLY_SETTING_TEXT, .text = "1"},
                                           {.key = "a@b", .kind = TALLY_SETTING_NULL}};
    const tally_point points[] = {
        {"a", 0, 0, tally_int(1)}, {"a/b", 1, 0, tally_float(0.5)}, {"c@", 2, 0, tally_int(2)}};
    tally_error error;
    const char *saved;
    if (sink->start(sink->self, *note ? note : NULL, &error) != TALLY_OK ||
        sink->write_config(sink->self, config, 2, &error) != TALLY_OK)
        return;
    for (int64_t step = 0; step < 2; step++) {
        tally_row row = {sizeof row, step, step, 0, 1, 3, points, 0, NULL, false};
        if (sink->write_row(sink->self, &row, &error) != TALLY_OK)
            return;
    }
    if (sink->save(sink->self, &saved, &error) == TALLY_OK)
        sink->finish(sink->self, TALLY_FINISHED, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    script replies = {(const char *)data, (const char *)data + size};
    tally_mlflow_client client = {sizeof client, &replies, open_client, answer, NULL};
    tally_sink_context context = {sizeof context, "/runs/a", "id", 0, 0, true, NULL};
    tally_sink sink;
    require(tally_mlflow_client_sink("store://user:secret@db", &client, &sink, NULL) == TALLY_OK);
    require(sink.open(sink.self, &context, NULL) == TALLY_OK);
    *note = 0;
    deliver(&sink);
    deliver(&sink); /* As after a failure or a crash, when it must ask what has arrived. */
    sink.release(sink.self);
    return 0;
}
