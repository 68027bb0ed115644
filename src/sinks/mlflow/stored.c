#include "sinks/mlflow/stored.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/json.h"

#define BOOKMARK_TAG "steptally.delivered"
#define HISTORY_PAGE "10000"

typedef enum presence { UNKNOWN, MISSING, STORED } presence;

/* SQL stores order by timestamp and step, and merge equal points. So a row that neither its time
 * nor its step puts after the last one moves on by a millisecond. */
int64_t tally_mlflow_next_timestamp(tally_mlflow_timeline *last, const tally_row *row) {
    int64_t wall_time = tally_mlflow_time(row->wall_time), timestamp = wall_time;
    if (wall_time >= last->wall_time && wall_time <= last->timestamp)
        timestamp = last->timestamp + (row->step <= last->step);
    *last = (tally_mlflow_timeline){row->step, wall_time, timestamp};
    return timestamp;
}

/* The bookmark names the run log, since MLFLOW_RUN_ID may send several to one MLflow run. */
void tally_mlflow_add_bookmark(tally_mlflow_api *api, const tally_mlflow_point *last) {
    tally_buffer *out = tally_mlflow_add_field(api, "tags");
    tally_put_format(
        out, "[{\"key\":\"" BOOKMARK_TAG "\",\"value\":\"%s %" PRId64 " %" PRIu32 " %" PRId64,
        api->context->run_id, last->sequence, last->index, last->timestamp);
    tally_json_put_characters(out, api->bookmarked_folder, strlen(api->bookmarked_folder));
    tally_put_text(out, "\"}]");
}

tally_mlflow_bookmark tally_mlflow_read_bookmark(const tally_mlflow_api *api, tally_reply run) {
    const char *text = tally_mlflow_run_tag(run, BOOKMARK_TAG), *run_id = api->context->run_id;
    tally_mlflow_bookmark bookmark = {.point.timestamp = -1, .folder = ""};
    if (strncmp(text, run_id, strlen(run_id)) != 0)
        return bookmark;
    char *at = NULL;
    bookmark.point.sequence = strtoll(text + strlen(run_id), &at, 10);
    bookmark.point.index = (uint32_t)strtoul(at, &at, 10);
    if (*at == ' ')
        bookmark.point.timestamp = strtoll(at, &at, 10);
    bookmark.inode = strtoull(at, &at, 10);
    bookmark.folder = at + (*at == ' ');
    return bookmark;
}

static tally_mlflow_point parse_point(tally_reply metric) {
    return (tally_mlflow_point){.step = tally_reply_int(metric, "step"),
                                .timestamp = tally_reply_int(metric, "timestamp"),
                                .value = tally_reply_double(metric, "value")};
}

tally_status tally_mlflow_stored_read(tally_mlflow_stored *stored, const tally_mlflow_api *api,
                                      tally_reply run, const tally_names *keys,
                                      tally_error *error) {
    tally_mlflow_stored_free(stored);
    stored->latest = calloc(keys->count + 1, sizeof *stored->latest);
    if (!stored->latest)
        return tally_fail_memory(error);
    for (; stored->key_count < keys->count; stored->key_count++)
        stored->latest[stored->key_count].timestamp = -1;

    stored->bookmark = tally_mlflow_read_bookmark(api, run).point;
    tally_reply metrics = tally_mlflow_run_list(run, "metrics");
    for (size_t i = 0; i < tally_reply_count(metrics); i++) {
        tally_reply metric = tally_reply_item(metrics, i);
        const char *text = tally_reply_text(metric, "key");
        uint32_t key = tally_names_find(keys, text, strlen(text));
        if (key != TALLY_NO_NAME)
            stored->latest[key] = parse_point(metric);
    }
    stored->asked = true;
    return TALLY_OK;
}

/* SQL stores keep an infinity as the greatest double. */
static double clamped(double value) { return isinf(value) ? copysign(DBL_MAX, value) : value; }

static bool same_point(const tally_mlflow_point *a, const tally_mlflow_point *b) {
    return a->step == b->step && a->timestamp == b->timestamp &&
           (clamped(a->value) == clamped(b->value) || (isnan(a->value) && isnan(b->value)));
}

static presence presence_of(const tally_mlflow_stored *stored, const tally_mlflow_point *point) {
    const tally_mlflow_point *bookmark = &stored->bookmark;
    /* The time tells apart the rows of a copied folder, which have the same sequence numbers. */
    if (point->timestamp <= bookmark->timestamp &&
        (point->sequence < bookmark->sequence ||
         (point->sequence == bookmark->sequence && point->index <= bookmark->index)))
        return STORED;
    if (point->key >= stored->key_count)
        return MISSING;
    const tally_mlflow_point *latest = &stored->latest[point->key];
    if (latest->timestamp < 0 || point->step > latest->step ||
        (point->step == latest->step && point->timestamp > latest->timestamp))
        return MISSING;
    return same_point(point, latest) ? STORED : UNKNOWN;
}

static void match_page(tally_reply metrics, const tally_mlflow_point *points, presence *presences,
                       size_t count) {
    for (size_t i = 0; i < tally_reply_count(metrics); i++) {
        tally_mlflow_point held = parse_point(tally_reply_item(metrics, i));
        for (size_t j = 0; j < count; j++) {
            if (points[j].key == points->key && presences[j] == MISSING &&
                same_point(&points[j], &held)) {
                presences[j] = STORED;
                break;
            }
        }
    }
}

/* Settles all of the points that have the key of the first. */
static tally_status consult_history(tally_mlflow_api *api, const char *key,
                                    const tally_mlflow_point *points, presence *presences,
                                    size_t count, tally_error *error) {
    for (size_t i = 0; i < count; i++)
        if (points[i].key == points->key)
            presences[i] = MISSING;
    TALLY_SCOPED(tally_reply_free) tally_reply page = {0};
    do {
        tally_mlflow_request(api, "metrics/get-history");
        tally_mlflow_add_query(api, "run_id", api->run_id);
        tally_mlflow_add_query(api, "metric_key", key);
        tally_mlflow_add_query(api, "max_results", HISTORY_PAGE);
        if (page.node)
            tally_mlflow_add_query(api, "page_token", tally_reply_text(page, "next_page_token"));
        tally_reply_free(&page);
        TALLY_TRY(tally_mlflow_send(api, &page, error));
        tally_mlflow_report_progress(api);
        match_page(tally_reply_member(page, "metrics"), points, presences, count);
    } while (*tally_reply_text(page, "next_page_token") &&
             tally_reply_count(tally_reply_member(page, "metrics")));
    return TALLY_OK;
}

tally_status tally_mlflow_count_stored(tally_mlflow_stored *stored, tally_mlflow_api *api,
                                       const tally_names *keys, const tally_mlflow_point *points,
                                       size_t count, size_t *held, tally_error *error) {
    presence presences[TALLY_MLFLOW_BATCH_POINTS] = {UNKNOWN};
    size_t at = 0;
    for (; at < count; at++) {
        if (presences[at] == UNKNOWN)
            presences[at] = presence_of(stored, &points[at]);
        if (presences[at] == UNKNOWN)
            TALLY_TRY(consult_history(api, keys->texts[points[at].key], points + at, presences + at,
                                      count - at, error));
        if (presences[at] == MISSING)
            break;
    }
    *held = at;
    return TALLY_OK;
}

void tally_mlflow_stored_free(tally_mlflow_stored *stored) {
    free(stored->latest);
    *stored = (tally_mlflow_stored){0};
}
