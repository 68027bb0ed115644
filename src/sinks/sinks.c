#include "sinks/sinks.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/structs.h"
#include "runlog/glance.h"
#include "sinks/catalog.h"
#include "sinks/position.h"
#include "steptally/mlflow.h"

const char *tally_sink_argument(const char *name, const char *kind) {
    size_t length = strcspn(name, ":");
    if (length != strlen(kind) || strncmp(name, kind, length) != 0)
        return NULL;
    return name + length + (name[length] == ':');
}

bool tally_sink_needs_python(const char *name) {
    const char *uri = tally_sink_argument(name, "mlflow");
    return uri ? tally_mlflow_needs_client(uri) : tally_sink_argument(name, "wandb") != NULL;
}

tally_status tally_sink_named(const char *name, tally_sink *sink, tally_error *error) {
    if (!strcmp(name, "tensorboard"))
        return tally_tensorboard_sink(sink, error);
    static const char suffixed[] = "tensorboard:suffix=";
    if (!strncmp(name, suffixed, strlen(suffixed)))
        return tally_suffixed_tensorboard_sink(name + strlen(suffixed), sink, error);
    if (!strcmp(name, "csv"))
        return tally_csv_sink(sink, error);
    if (!strcmp(name, "jsonl"))
        return tally_jsonl_sink(sink, error);
    const char *uri = tally_sink_argument(name, "mlflow");
    if (uri)
        return tally_mlflow_sink(uri, sink, error);
    if (tally_sink_argument(name, "wandb"))
        return tally_fail(error, TALLY_UNSUPPORTED,
                          "the sink \"wandb\" needs W&B's Python package: open the run from "
                          "Python, or leave the sink out and send the run afterwards with "
                          "`steptally sync DIR --to wandb`");
    /* What follows a colon may be an address with a password in it. */
    size_t length = strcspn(name, ":");
    return tally_fail(error, TALLY_INVALID,
                      "there is no sink \"%.*s%s\"; use \"tensorboard\", \"csv\", \"jsonl\", "
                      "\"mlflow\", \"mlflow:URI\", \"wandb\" or \"wandb:PROJECT\"",
                      length < 100 ? (int)length : 100, name, name[length] ? ":..." : "");
}

/* The caller's table, which may come from an older or a newer header. */
static tally_sink copy_of(const tally_sink *custom) {
    tally_sink sink = {.size = sizeof sink};
    if (custom)
        TALLY_COPY_FIELDS(&sink, custom);
    return sink;
}

static void decline_from(const tally_sink_list *list, size_t first) {
    for (size_t index = first; list->custom && index < list->custom_count; index++) {
        tally_sink sink = copy_of(list->custom[index]);
        tally_release_sink(&sink);
    }
}

void tally_sinks_decline(const tally_sink_list *list) { decline_from(list, 0); }

/* `durable` gathers the names that have a position, which two sinks cannot share. */
static tally_status check_sink(const tally_sink *sink, const char *dir, tally_names *durable,
                               tally_error *error) {
    if (!sink->name || !*sink->name || !sink->write_row)
        return tally_fail(error, TALLY_INVALID, "a sink needs its size, a name and write_row");
    size_t length = strlen(sink->name), known = durable->count;
    if (length > TALLY_MAX_SINK_NAME_BYTES)
        return tally_fail(error, TALLY_INVALID,
                          "the name of the sink \"%.40s...\" is over %d bytes", sink->name,
                          TALLY_MAX_SINK_NAME_BYTES);
    if (!sink->durable)
        return TALLY_OK;
    if (!dir)
        return tally_fail(error, TALLY_INVALID,
                          "the sink \"%s\" follows the run log, so give the run a folder",
                          sink->name);
    if (tally_names_add(durable, sink->name, length) == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (durable->count == known)
        return tally_fail(error, TALLY_INVALID, "the sink \"%s\" is given twice", sink->name);
    return TALLY_OK;
}

tally_status tally_sinks_check(const tally_sink_list *list, const char *dir, tally_error *error) {
    if ((list->name_count && !list->names) || (list->custom_count && !list->custom))
        return tally_fail(error, TALLY_INVALID, "a list of sinks is NULL, but its count is not 0");
    if (list->name_count > TALLY_MAX_SINKS ||
        list->custom_count > TALLY_MAX_SINKS - list->name_count)
        return tally_fail(error, TALLY_INVALID, "a run takes at most %d sinks", TALLY_MAX_SINKS);
    TALLY_SCOPED(tally_names_free) tally_names durable = {0};
    for (size_t index = 0; index < list->name_count; index++) {
        tally_sink sink;
        TALLY_TRY(tally_sink_named(list->names[index] ? list->names[index] : "", &sink, error));
        tally_status status = check_sink(&sink, dir, &durable, error);
        tally_release_sink(&sink);
        TALLY_TRY(status);
    }
    for (size_t index = 0; index < list->custom_count; index++) {
        tally_sink sink = copy_of(list->custom[index]);
        TALLY_TRY(check_sink(&sink, dir, &durable, error));
    }
    return TALLY_OK;
}

/* Counts in `*taken` the custom sinks that are no longer the caller's to release. */
static tally_status add_all(tally_sinks *sinks, const tally_sink_list *list,
                            const tally_followed *run, size_t *taken, tally_error *error) {
    for (size_t index = 0; index < list->name_count + list->custom_count; index++) {
        tally_sink sink;
        if (index < list->name_count)
            TALLY_TRY(tally_sink_named(list->names[index], &sink, error));
        else
            sink = copy_of(list->custom[(*taken)++]);
        TALLY_TRY(tally_follower_new(&sink, run, &sinks->followers[index], error));
        sinks->count++;
    }
    for (size_t index = 0; index < sinks->count; index++)
        TALLY_TRY(tally_follower_start(sinks->followers[index], error));
    return TALLY_OK;
}

static tally_status keep_for_part(tally_sinks *sinks, const tally_followed *run,
                                  tally_error *error) {
    sinks->make = tally_sink_named;
    sinks->run = *run;
    sinks->run.dir = strdup(run->dir);
    sinks->run.run_id = strdup(run->run_id);
    sinks->run.part = strdup(run->part);
    return sinks->run.dir && sinks->run.run_id && sinks->run.part ? TALLY_OK
                                                                  : tally_fail_memory(error);
}

tally_status tally_sinks_follow(const tally_sink_list *list, const tally_followed *run,
                                tally_sinks **made, tally_error *error) {
    size_t count = list->name_count + list->custom_count, taken = 0;
    size_t room = run->part ? TALLY_MAX_SINKS : count;
    tally_sinks *sinks = calloc(1, sizeof *sinks + room * sizeof(tally_follower *));
    /* The job may change its working directory later. */
    TALLY_FREED char *dir = run->dir && sinks ? realpath(run->dir, NULL) : NULL;
    tally_followed resolved = *run;
    resolved.dir = dir;
    tally_status status;
    if (!sinks)
        status = tally_fail_memory(error);
    else if (run->dir && !dir)
        status = tally_fail_errno(error, errno, "cannot find the folder \"%s\"", run->dir);
    else
        status = add_all(sinks, list, &resolved, &taken, error);
    if (status == TALLY_OK && run->part)
        status = keep_for_part(sinks, &resolved, error);
    if (status == TALLY_OK) {
        sinks->warnings = run->warnings;
        *made = sinks;
    } else {
        decline_from(list, taken);
        tally_sinks_free(sinks);
    }
    return status;
}

tally_status tally_sinks_open(const tally_sink_list *list, const char *dir, const char *part,
                              tally_writer *writer, const tally_writer_start *start,
                              tally_warnings *warnings, tally_sinks **sinks, tally_error *error) {
    tally_glance main = {.start_time = start->start_time};
    tally_status status = part ? tally_glance_at(dir, &main, error) : TALLY_OK;
    if (status != TALLY_OK) {
        tally_sinks_decline(list);
        return status;
    }
    tally_followed run = {.dir = dir,
                          .run_id = start->run_id,
                          .start_time = main.start_time,
                          .live = true,
                          .part = part,
                          .part_start_time = start->start_time,
                          .feed = writer ? tally_writer_feed(writer) : NULL,
                          .opening_offset = start->position,
                          .warnings = warnings};
    TALLY_TRY(tally_sinks_follow(list, &run, sinks, error));
    tally_sinks_follow_saved(*sinks, false);
    return TALLY_OK;
}

void tally_sinks_offer_row(tally_sinks *sinks, const tally_row *row) {
    for (size_t index = 0; index < sinks->count; index++)
        tally_follower_offer_row(sinks->followers[index], row);
}

void tally_sinks_offer_config(tally_sinks *sinks, const tally_setting *settings, size_t count) {
    for (size_t index = 0; index < sinks->count; index++)
        tally_follower_offer_config(sinks->followers[index], settings, count);
}

static void wait_for_all(tally_sinks *sinks) {
    for (size_t index = 0; index < sinks->count; index++)
        while (!tally_follower_wait(sinks->followers[index], tally_steady_time() + 0.2))
            if (!tally_keep_waiting(sinks->warnings))
                return;
}

void tally_sinks_flush(tally_sinks *sinks) {
    tally_sinks_follow_saved(sinks, false);
    for (size_t index = 0; index < sinks->count; index++)
        tally_follower_ask_flush(sinks->followers[index]);
    wait_for_all(sinks);
}

void tally_sinks_free(tally_sinks *sinks) {
    if (!sinks)
        return;
    for (size_t index = 0; index < sinks->count; index++)
        tally_follower_free(sinks->followers[index]);
    free((char *)sinks->run.dir);
    free((char *)sinks->run.run_id);
    free((char *)sinks->run.part);
    free(sinks);
}

void tally_sinks_close(tally_sinks *sinks, tally_outcome outcome) {
    if (!sinks)
        return;
    tally_sinks_follow_saved(sinks, true);
    double now = tally_wall_time();
    for (size_t index = 0; index < sinks->count; index++)
        tally_follower_ask_finish(sinks->followers[index], outcome, now);
    wait_for_all(sinks);
    tally_sinks_free(sinks);
}
