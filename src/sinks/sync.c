/* The sinks of a folder, seen from outside its job: how far behind they are, and catching up. */
#include "sinks/sync.h"

#include "base/clock.h"
#include "base/structs.h"
#include "runlog/lock.h"
#include "sinks/catalog.h"
#include "sinks/part_logs.h"
#include "sinks/sinks.h"

#define PROGRESS_INTERVAL 0.2

static tally_followed run_of(const char *dir, const tally_log_reader *reader) {
    return (tally_followed){.dir = dir,
                            .run_id = tally_log_reader_run_id(reader),
                            .start_time = tally_log_reader_start_time(reader)};
}

/* From where the reader is, to where the log ended when it opened. */
static tally_status count_behind(tally_log_reader *reader, const tally_position *position,
                                 tally_sink_state *state, tally_error *error) {
    tally_entry entry;
    for (uint64_t end = tally_log_reader_size(reader); tally_log_reader_position(reader) < end;) {
        TALLY_TRY(tally_log_reader_next(reader, &entry, error));
        if (entry.kind == TALLY_ENTRY_NONE)
            break;
        state->rows_behind += entry.kind == TALLY_ENTRY_ROW && !entry.superseded &&
                              entry.row.sequence > position->sequence;
    }
    return TALLY_OK;
}

static tally_status add_parts(const tally_followed *run, tally_cursor saved,
                              tally_sink_state *state, tally_error *error) {
    TALLY_SCOPED(tally_part_logs_free) tally_part_logs parts = {0};
    TALLY_TRY(tally_part_logs_open(&parts, run, error));
    TALLY_TRY(tally_part_logs_seek(&parts, saved, &state->superseded, error));
    for (size_t index = 0; index < parts.count; index++) {
        const tally_followed_log *log = &parts.items[index];
        TALLY_TRY(tally_log_reader_wake(log->reader, error));
        TALLY_TRY(count_behind(log->reader, &log->given, state, error));
        tally_log_reader_rest(log->reader);
    }
    state->finished &= !state->rows_behind && !state->superseded;
    return TALLY_OK;
}

static tally_status find_state(const char *dir, const char *name, tally_log_reader *reader,
                               tally_sink_state *state, tally_error *error) {
    TALLY_SCOPED(tally_saved_position_free) tally_saved_position saved = {0};
    bool found;
    tally_position_key key = {dir, tally_log_reader_run_id(reader), name};
    TALLY_TRY(tally_position_load(key, &saved, &found, error));
    *state = (tally_sink_state){.size = sizeof *state, .name = name};
    state->finished = saved.main.finished_at == tally_log_reader_size(reader);
    /* The sink of a live run may have got past where the log ended when the reader opened. */
    if (saved.main.offset < tally_log_reader_size(reader) || !tally_log_reader_has_writer(reader)) {
        TALLY_TRY(tally_position_seek(&saved.main, reader, &state->superseded, error));
        TALLY_TRY(count_behind(reader, &saved.main, state, error));
    }
    tally_followed run = run_of(dir, reader);
    return add_parts(&run, tally_cursor_of(&saved.parts), state, error);
}

tally_status tally_list_sinks(const char *dir, tally_sink_visitor visit, void *context,
                              tally_error *error) {
    if (!dir || !visit)
        return tally_fail(error, TALLY_INVALID, "tally_list_sinks needs a folder and a visitor");
    tally_log_reader *reader;
    TALLY_TRY(tally_log_reader_open(dir, TALLY_READ_SUPERSEDED, &reader, error));
    TALLY_SCOPED(tally_names_free) tally_names names = {0};
    tally_status status = tally_position_list(dir, tally_log_reader_run_id(reader), &names, error);
    for (size_t index = 0; status == TALLY_OK && index < names.count; index++) {
        tally_sink_state state;
        status = find_state(dir, names.texts[index], reader, &state, error);
        if (status == TALLY_OK)
            visit(context, &state);
    }
    tally_log_reader_free(reader);
    return status;
}

tally_status tally_forget_sink(const char *dir, const char *name, tally_error *error) {
    if (!dir || !name)
        return tally_fail(error, TALLY_INVALID, "tally_forget_sink needs a folder and a name");
    tally_warnings *warnings = tally_warnings_new();
    if (!warnings)
        return tally_fail_memory(error);
    tally_lock *lock;
    tally_status status = tally_lock_take(dir, TALLY_LOCK_TO_SYNC, warnings, &lock, error);
    if (status == TALLY_OK)
        status = tally_position_remove((tally_position_key){.dir = dir, .sink = name}, error);
    tally_lock_release(lock);
    tally_warnings_release(warnings);
    return status;
}

typedef struct sync_job {
    const char *dir;
    tally_sync_options options;
    tally_sink_list list; /* Its custom sinks are released by whoever still finds them here. */
    tally_warnings *warnings;
    tally_lock *lock;
    tally_log_reader *reader;
    tally_names known;
    const char *chosen[TALLY_MAX_SINKS];
    size_t left_behind;
    tally_names *for_python; /* NULL if nobody can take those sinks over. */
} sync_job;

static tally_status leave_to_python(sync_job *job, const char *name, tally_error *error) {
    bool added = tally_names_add(job->for_python, name, strlen(name)) != TALLY_NO_NAME;
    return added ? TALLY_OK : tally_fail_memory(error);
}

static tally_status choose_given_sinks(sync_job *job, tally_error *error) {
    if (!job->for_python || job->list.name_count > TALLY_MAX_SINKS)
        return TALLY_OK;
    job->list.names = job->chosen;
    job->list.name_count = 0;
    for (size_t index = 0; index < job->options.sink_count; index++) {
        const char *name = job->options.sinks[index];
        if (tally_sink_needs_python(name))
            TALLY_TRY(leave_to_python(job, name, error));
        else
            job->chosen[job->list.name_count++] = name;
    }
    return TALLY_OK;
}

/* Leaves out the sinks that only their own program can make, with a warning if they are behind. */
static tally_status choose_known_sinks(sync_job *job, tally_error *error) {
    TALLY_TRY(
        tally_position_list(job->dir, tally_log_reader_run_id(job->reader), &job->known, error));
    job->list.names = job->chosen;
    for (size_t index = 0; index < job->known.count; index++) {
        const char *name = job->known.texts[index];
        tally_sink sink;
        tally_error why = {TALLY_UNSUPPORTED, "there are too many sinks"};
        if (job->list.name_count < TALLY_MAX_SINKS &&
            tally_sink_named(name, &sink, &why) == TALLY_OK) {
            sink.release(sink.self);
            job->chosen[job->list.name_count++] = name;
            continue;
        }
        tally_sink_state state;
        TALLY_TRY(find_state(job->dir, name, job->reader, &state, error));
        if (job->for_python && tally_sink_needs_python(name)) {
            if (!state.finished)
                TALLY_TRY(leave_to_python(job, name, error));
            else if (job->options.on_progress)
                job->options.on_progress(job->options.context, name, 0, true);
        } else if (!state.finished) {
            tally_warn(job->warnings, "the sink \"%s\" stays behind: %s", name,
                       why.status == TALLY_INVALID ? "only the program that gave it can reach it"
                                                   : why.message);
            job->left_behind++;
        }
    }
    return TALLY_OK;
}

static void report(const sync_job *job, const tally_follower *follower, bool done) {
    tally_warnings_deliver(job->warnings, job->options.on_warning, job->options.context);
    if (job->options.on_progress)
        job->options.on_progress(job->options.context, tally_follower_name(follower),
                                 tally_follower_rows(follower), done);
}

static void finish_all(sync_job *job, tally_sinks *sinks, const tally_log_summary *summary) {
    tally_outcome outcome = tally_outcome_of(summary->state);
    for (size_t index = 0; index < sinks->count; index++)
        tally_follower_ask_finish(sinks->followers[index], outcome, summary->last_time);
    for (size_t index = 0; index < sinks->count; index++) {
        tally_follower *follower = sinks->followers[index];
        while (!tally_follower_wait(follower, tally_steady_time() + PROGRESS_INTERVAL))
            report(job, follower, false);
        bool finished = tally_follower_is_finished(follower);
        job->left_behind += !finished;
        report(job, follower, finished);
    }
}

static tally_status run_job(sync_job *job, tally_error *error) {
    if (!job->dir)
        return tally_fail(error, TALLY_INVALID, "tally_sync needs a folder");
    if (!job->warnings)
        return tally_fail_memory(error);
    TALLY_TRY(choose_given_sinks(job, error));
    TALLY_TRY(tally_sinks_check(&job->list, job->dir, error));
    TALLY_TRY(tally_lock_take(job->dir, TALLY_LOCK_TO_SYNC, job->warnings, &job->lock, error));
    TALLY_TRY(tally_log_reader_open(job->dir, TALLY_READ_SUPERSEDED, &job->reader, error));
    tally_log_summary summary;
    TALLY_TRY(tally_log_reader_summary(job->reader, &summary, error));
    if (!job->options.sink_count && !job->options.custom_sink_count)
        TALLY_TRY(choose_known_sinks(job, error));

    tally_followed run = run_of(job->dir, job->reader);
    run.warnings = job->warnings;
    tally_sink_list list = job->list;
    job->list.custom_count = 0;
    tally_sinks *sinks;
    TALLY_TRY(tally_sinks_follow(&list, &run, &sinks, error));
    finish_all(job, sinks, &summary);
    tally_sinks_free(sinks);
    if (job->left_behind)
        return tally_fail(error, TALLY_IO, "%zu %s of \"%s\" could not be brought up to date",
                          job->left_behind, job->left_behind == 1 ? "sink" : "sinks", job->dir);
    return TALLY_OK;
}

tally_status tally_sync_without_python(const char *dir, const tally_sync_options *options,
                                       tally_names *for_python, tally_error *error) {
    sync_job job = {.dir = dir,
                    .options.size = sizeof job.options,
                    .warnings = tally_warnings_new(),
                    .for_python = for_python};
    if (options)
        TALLY_COPY_FIELDS(&job.options, options);
    job.list = (tally_sink_list){job.options.sinks, job.options.sink_count,
                                 job.options.custom_sinks, job.options.custom_sink_count};
    tally_status status = run_job(&job, error);
    tally_sinks_decline(&job.list);
    if (job.warnings)
        tally_warnings_deliver(job.warnings, job.options.on_warning, job.options.context);
    tally_names_free(&job.known);
    tally_log_reader_free(job.reader);
    tally_lock_release(job.lock);
    tally_warnings_release(job.warnings);
    return status;
}

tally_status tally_sync(const char *dir, const tally_sync_options *options, tally_error *error) {
    return tally_sync_without_python(dir, options, NULL, error);
}
