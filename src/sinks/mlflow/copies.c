#include "sinks/mlflow/copies.h"

#include <inttypes.h>
#include <stdio.h>

#include "runlog/parts.h"
#include "runlog/reader.h"
#include "sinks/mlflow/spelling.h"

typedef struct log_search {
    bool is_this_run;
    tally_mlflow_timeline wanted; /* Its timestamp is -1 if no row has the sequence number. */
    tally_mlflow_timeline last;
    int64_t last_sequence;
    double opening_time; /* Of the last opening. */
} log_search;

static tally_status search_log(const char *dir, const char *run_id, int64_t sequence,
                               log_search *found, tally_error *error) {
    *found = (log_search){.wanted.timestamp = -1, .last.timestamp = -1};
    tally_log_reader *reader;
    TALLY_TRY(tally_log_reader_open(dir, TALLY_READ_SUPERSEDED, &reader, error));
    found->is_this_run = strcmp(tally_log_reader_run_id(reader), run_id) == 0;
    tally_status status = TALLY_OK;
    tally_entry entry;
    while (found->is_this_run &&
           (status = tally_log_reader_next(reader, &entry, error)) == TALLY_OK &&
           entry.kind != TALLY_ENTRY_NONE) {
        if (entry.kind == TALLY_ENTRY_OPENING)
            found->opening_time = entry.wall_time;
        if (entry.kind != TALLY_ENTRY_ROW || !entry.row.count)
            continue;
        tally_mlflow_next_timestamp(&found->last, &entry.row);
        found->last_sequence = entry.row.sequence;
        if (entry.row.sequence == sequence)
            found->wanted = found->last;
    }
    tally_log_reader_free(reader);
    return status;
}

/* Only a job makes a folder the original. A sync may well be of a backup, so it passes on the path
 * that it found, with no inode. */
static void choose_bookmarked_folder(tally_mlflow_api *api, bool is_bookmarked, uint64_t inode,
                                     const char *original) {
    bool is_original = api->context->live || is_bookmarked;
    int length = snprintf(api->bookmarked_folder, sizeof api->bookmarked_folder, " %" PRIu64 " %s",
                          is_original ? inode : 0, is_original ? api->context->dir : original);
    if (length >= (int)sizeof api->bookmarked_folder)
        api->bookmarked_folder[0] = 0;
}

static bool must_leave(const tally_mlflow_api *api, const tally_mlflow_bookmark *bookmark,
                       const char *original, const log_search *mine) {
    bool is_live = api->context->live;
    log_search theirs;
    if (original &&
        search_log(original, api->context->run_id, mine->last_sequence, &theirs, NULL) ==
            TALLY_OK &&
        theirs.is_this_run) /* Only a backup, whose rows the original has too, may stay. */
        return is_live ||
               (mine->last.timestamp >= 0 && theirs.wanted.wall_time != mine->last.wall_time);
    int64_t time = bookmark->point.timestamp;
    bool has_bookmarked_row = time == api->own_bookmark_time ||
                              (mine->wanted.wall_time <= time && time <= mine->wanted.timestamp);
    return !has_bookmarked_row && (is_live || mine->last.timestamp != api->own_bookmark_time);
}

tally_status tally_mlflow_check_copy(tally_mlflow_api *api, tally_reply run, bool *must_yield,
                                     tally_error *error) {
    const tally_sink_context *context = api->context;
    *must_yield = false;
    tally_mlflow_bookmark bookmark = tally_mlflow_read_bookmark(api, run);
    uint64_t inode = tally_log_inode(context->dir);
    bool is_bookmarked = bookmark.inode == inode && strcmp(bookmark.folder, context->dir) == 0;
    choose_bookmarked_folder(api, is_bookmarked, inode, bookmark.folder);
    bool is_asked_for = api->settings.run_id && strcmp(api->settings.run_id, api->run_id) == 0;
    /* The bookmarked folder stays even if it lacks the bookmarked row: a power cut can take its
     * tail. */
    if (bookmark.point.timestamp < 0 || is_bookmarked || is_asked_for)
        return TALLY_OK;
    /* Two paths to one file, as from inside and outside a container, are no copy. */
    uint64_t their_inode = *bookmark.folder == '/' ? tally_log_inode(bookmark.folder) : 0;
    const char *original = their_inode && their_inode != inode ? bookmark.folder : NULL;
    if (!original && bookmark.point.timestamp == api->own_bookmark_time)
        return TALLY_OK;

    log_search mine;
    TALLY_TRY(search_log(context->dir, context->run_id, bookmark.point.sequence, &mine, error));
    *must_yield = must_leave(api, &bookmark, original, &mine);
    if (*must_yield) {
        /* No other copy has this opening, and another try at making the run finds the same name. */
        char seed[TALLY_MLFLOW_ID_SIZE + 32];
        snprintf(seed, sizeof seed, "%s %a", api->run_id, mine.opening_time);
        snprintf(api->identity, sizeof api->identity, "%s-%016" PRIx64, context->run_id,
                 tally_mlflow_digest(seed));
    }
    return TALLY_OK;
}
