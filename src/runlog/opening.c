/* Opening a run log for writing, and letting go of it. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/run_id.h"
#include "runlog/joining.h"
#include "runlog/mount.h"
#include "runlog/parts.h"
#include "runlog/writer_state.h"

/* Room for the small records, so that the end is recorded even when memory is short. */
enum { FIRST_CAPACITY = 4096 };

typedef struct request {
    const char *dir;
    bool resume;
    bool importing;
    double time;
    const char *part;
    char run_id[TALLY_RUN_ID_SIZE]; /* That a part's log must have. */
} request;

/* A log that is only a header has been given its id by a part, and holds no run yet. */
static bool has_begun(const tally_replay *replay) {
    return replay->end && replay->file_size > TALLY_HEADER_BYTES;
}

static tally_status load(tally_writer *writer, const request *asked, tally_error *error) {
    tally_replay *replay = &writer->replay;
    TALLY_SCOPED(tally_scanner_free)
    tally_scanner scanner = tally_scanner_over(writer->fd, writer->path, 0);
    TALLY_TRY(tally_replay_load(replay, &scanner, error));
    if (has_begun(replay) && !asked->resume && asked->part)
        return tally_fail(
            error, TALLY_IO,
            "the run in \"%s\" already has the part \"%s\"; use another name, or turn "
            "resume on to continue it",
            asked->dir, asked->part);
    if (has_begun(replay) && !asked->resume)
        return tally_fail(error, TALLY_IO, "\"%s\" already holds a run; use another folder%s",
                          asked->dir, asked->importing ? "" : ", or turn resume on to continue it");
    writer->end = replay->end;
    writer->digest_end = replay->digest_offset;
    writer->named = replay->digest.series.count;
    tally_put_digest(&writer->gathered, &replay->digest); /* Only to measure it. */
    writer->digest_size = writer->gathered.length;
    tally_buffer_free(&writer->gathered);
    return TALLY_OK;
}

static tally_status identify(tally_writer *writer, const request *asked, tally_error *error) {
    tally_identity *identity = &writer->replay.digest.identity;
    if (!identity->run_id[0]) {
        *identity = (tally_identity){.version = TALLY_LOG_VERSION, .start_time = asked->time};
        if (asked->part)
            memcpy(identity->run_id, asked->run_id, TALLY_RUN_ID_SIZE);
        else
            tally_make_run_id(identity->run_id);
    }
    if (asked->part && strcmp(identity->run_id, asked->run_id) != 0)
        return tally_fail(error, TALLY_IO,
                          "\"%s\" is a part of an earlier run; move it away, or use another name",
                          writer->path);
    if (!asked->part && !has_begun(&writer->replay))
        tally_warn_of_strange_parts(asked->dir, identity->run_id, writer->warnings);
    return TALLY_OK;
}

static tally_status gather_opening(tally_writer *writer, double time, tally_error *error) {
    tally_digest *digest = &writer->replay.digest;
    if (writer->end)
        digest->sequence = tally_next_opening(digest->sequence);
    if (digest->sequence >= TALLY_SEQUENCE_END)
        return tally_fail(error, TALLY_FORMAT,
                          "\"%s\" has used up its sequence numbers; use another folder",
                          writer->path);
    digest->last_time = time;
    writer->place = digest->sequence;
    writer->changes_step = digest->counters.step;

    tally_buffer *gathered = &writer->gathered;
    if (!tally_buffer_reserve(gathered, FIRST_CAPACITY))
        return tally_fail_memory(error);
    if (!writer->end)
        tally_put_header(gathered, &digest->identity);
    size_t start = tally_record_begin(gathered);
    tally_put_opening(gathered, digest);
    tally_record_end_twice(gathered, start, TALLY_RECORD_OPENING);
    return TALLY_OK;
}

/* Unlike later writes, the first of a run may fail the call: nothing has been trained yet. */
static tally_status write_first_opening(tally_writer *writer, tally_error *error) {
    tally_buffer *gathered = &writer->gathered;
    if (writer->replay.file_size > writer->end && ftruncate(writer->fd, 0) != 0)
        return tally_fail_errno(error, errno, "cannot cut the torn tail off \"%s\"", writer->path);
    if (tally_write_at(writer->fd, gathered->data, gathered->length, writer->end) <
        gathered->length) {
        tally_status status = tally_fail_errno(error, errno, "cannot write \"%s\"", writer->path);
        /* If this fails, the next opening cuts it off. */
        (void)!ftruncate(writer->fd, (off_t)writer->end);
        return status;
    }
    writer->end += gathered->length;
    gathered->length = 0;
    return TALLY_OK;
}

static tally_status open_locked(tally_writer *writer, const request *asked, tally_lock *lock,
                                tally_writer_start *start, tally_error *error) {
    TALLY_TRY(load(writer, asked, error));
    TALLY_TRY(identify(writer, asked, error));
    TALLY_TRY(gather_opening(writer, asked->time, error));
    const tally_digest *digest = &writer->replay.digest;
    *start = (tally_writer_start){.start_time = digest->identity.start_time,
                                  .resumed = has_begun(&writer->replay),
                                  .counters = digest->counters,
                                  .sequence = digest->sequence,
                                  .position = writer->end};
    memcpy(start->run_id, digest->identity.run_id, sizeof start->run_id);
    bool is_torn = false;
    if (!start->resumed)
        TALLY_TRY(write_first_opening(writer, error));
    else if (writer->replay.file_size > writer->end)
        is_torn = ftruncate(writer->fd, (off_t)writer->end) != 0;
    writer->feed->last_cut = tally_cuts_last(&digest->cuts);
    tally_appender_file file = {writer->fd,       lock,           asked->dir, writer->end,
                                asked->importing, start->resumed, is_torn};
    TALLY_TRY(
        tally_appender_start(&file, writer->feed, writer->warnings, &writer->appender, error));
    tally_writer_append(writer);
    return TALLY_OK;
}

static tally_status open_file(tally_writer *writer, request *asked, tally_writer_start *start,
                              tally_error *error) {
    TALLY_TRY(tally_make_folders(asked->dir, error));
    if (!asked->importing) /* An import writes its file once, and fails if it cannot. */
        TALLY_TRY(tally_check_mount(asked->dir, error));
    if (asked->part)
        TALLY_TRY(tally_join_run(asked->dir, asked->part, writer->warnings, asked->run_id, error));
    writer->fd = tally_open_file(writer->path, O_RDWR | O_CREAT);
    if (writer->fd < 0)
        return tally_fail_errno(error, errno, "cannot open \"%s\" for writing", writer->path);
    tally_lock *lock;
    tally_status status =
        tally_lock_take_part(asked->dir, asked->part, writer->warnings, &lock, error);
    if (status == TALLY_OK)
        status = open_locked(writer, asked, lock, start, error);
    if (status != TALLY_OK) {
        tally_lock_release(lock);
        close(writer->fd);
    }
    return status;
}

static tally_status open_writer(request *asked, tally_warnings *warnings, tally_writer **writer,
                                tally_writer_start *start, tally_error *error) {
    *writer = NULL;
    tally_writer *opened = malloc(sizeof *opened);
    if (!opened)
        return tally_fail_memory(error);
    *opened = (tally_writer){.path = tally_log_path(asked->dir, asked->part),
                             .importing = asked->importing,
                             .feed = calloc(1, sizeof(tally_feed)),
                             .warnings = tally_warnings_retain(warnings)};
    if (opened->feed)
        tally_feed_retain(opened->feed);
    tally_status status = opened->path && opened->feed ? open_file(opened, asked, start, error)
                                                       : tally_fail_memory(error);
    if (status == TALLY_OK)
        *writer = opened;
    else
        tally_writer_free(opened);
    return status;
}

tally_status tally_writer_open(const char *dir, const char *part, bool resume,
                               tally_warnings *warnings, tally_writer **writer,
                               tally_writer_start *start, tally_error *error) {
    request asked = {.dir = dir, .resume = resume, .time = tally_wall_time(), .part = part};
    return open_writer(&asked, warnings, writer, start, error);
}

tally_status tally_writer_open_import(const char *dir, double start_time, tally_warnings *warnings,
                                      tally_writer **writer, tally_error *error) {
    request asked = {.dir = dir, .importing = true, .time = start_time};
    tally_writer_start start;
    return open_writer(&asked, warnings, writer, &start, error);
}

void tally_writer_free(tally_writer *writer) {
    if (!writer)
        return;
    if (writer->appender)
        tally_appender_stop(writer->appender);
    tally_feed_release(writer->feed);
    tally_warnings_release(writer->warnings);
    tally_replay_free(&writer->replay);
    tally_branches_free(&writer->branches);
    tally_buffer_free(&writer->gathered);
    free(writer->known.items);
    free(writer->numbers);
    free(writer->totals.items);
    free(writer->path);
    free(writer);
}
