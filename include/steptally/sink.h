/* For those who deliver a run's rows somewhere new, and for bringing a folder's sinks up to date.
 *
 * Each sink has a thread of its own, with signals blocked, which follows the run log. Its calls
 * never overlap, and may be slow:
 *
 *     open, start, { write_config | write_row | supersede | save }, finish, release
 *
 * When a call fails, the run warns once, waits, and calls `start` again. A durable sink is then
 * given the last saved note and the rows since it; any other continues with the call that failed.
 * Only `name` and `write_row` are required. Pass the sink in tally_run_options.custom_sinks. */
#ifndef STEPTALLY_SINK_H
#define STEPTALLY_SINK_H

#include "steptally/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a sink is told about its run. It lives until `release` returns. */
typedef struct tally_sink_context {
    size_t size;
    const char *dir; /* Absolute; NULL for a run with no folder. */
    const char *run_id;
    double start_time; /* When the run was first opened. */
    double end_time;   /* When it ended. Set for `finish`. */
    bool live;         /* False under tally_sync, and where a part delivers. */
    /* During `write_row`: the name of the part that wrote the row, or NULL for the main run. Each
     * has steps, epochs and sequence numbers of its own. A sink that is durable and not local is
     * saved between the rows of two, so after a failure it gets the same rows in the same order. */
    const char *part;
} tally_sink_context;

typedef struct tally_sink {
    size_t size;
    /* For messages, and the key of its saved position, so it holds no secret. The run copies it
     * before `open`. */
    const char *name;
    void *self; /* Passed to the functions below. */

    /* true: its position is saved in the run's folder, and it gets the live history, over as many
     * processes as that takes. false: it gets this process's rows, each once. */
    bool durable;
    bool local;      /* It writes to files, so tally_flush waits for it. */
    double patience; /* The seconds without progress after which a wait for it ends. 0 means 30. */

    /* On the caller's thread, as the run opens; a failure fails the opening. It must be quick. */
    tally_status (*open)(void *self, tally_sink_context *context, tally_error *error);
    /* Get ready to continue from `note`; NULL if there is none. A durable sink forgets what it has
     * not saved, and the points' names and series numbers, which for others hold until `release`.
     */
    tally_status (*start)(void *self, const char *note, tally_error *error);
    /* The whole config, unless it is empty: before the first row, and after a change. A durable
     * sink gets it again after each `start`. A secret, such as a password, is "***". */
    tally_status (*write_config)(void *self, const tally_setting *settings, size_t count,
                                 tally_error *error);
    tally_status (*write_row)(void *self, const tally_row *row, tally_error *error);
    /* For a durable sink: the rows that it was given are no longer the start of the live history.
     * It may call tally_sink_start_over; otherwise it keeps them, and the later rows follow. */
    tally_status (*supersede)(void *self, tally_error *error);
    /* Deliver all that was written. Called when the sink has caught up, and after
     * tally_sink_save_soon. `*note` may be set to text that the sink owns, which replaces the last
     * note, and is saved together with the new position. */
    tally_status (*save)(void *self, const char **note, tally_error *error);
    /* The sink has caught up with a run that has ended. */
    tally_status (*finish)(void *self, tally_outcome outcome, tally_error *error);
    /* Called once, last, on any thread. If the run gave up waiting for a call, that is after the
     * call returns, which may be after tally_run_free, or never. */
    void (*release)(void *self);

    /* The attachments that its rows carry, with their content, as tally_attachment_kind bits. Such
     * a row may have no points. The user is told once of each other kind that the run has. */
    unsigned attachment_kinds;
} tally_sink;

/* ---- What a sink may ask for, from within its calls ---- */

/* Hands the user a warning. */
TALLY_API void tally_sink_warn(tally_sink_context *context, const char *message);

/* Before failing: wait this long for the next try, in place of the back-off. */
TALLY_API void tally_sink_retry_after(tally_sink_context *context, double seconds);

/* Before failing: no try in this process can succeed. The error becomes one warning, `release` is
 * the only further call, and nothing waits for the sink. Its saved position stays. */
TALLY_API void tally_sink_give_up(tally_sink_context *context);

/* From write_row: call `save` before the next row. */
TALLY_API void tally_sink_save_soon(tally_sink_context *context);

/* Saves `note` to the disk now, with the last saved position: for what `start` must know even if
 * the process dies during this call. */
TALLY_API tally_status tally_sink_keep_note(tally_sink_context *context, const char *note,
                                            tally_error *error);

/* For a durable sink: when this call has succeeded, call `start` with no note, and give the live
 * history from its first row. The old position stays saved until the next note is. */
TALLY_API void tally_sink_start_over(tally_sink_context *context);

/* A long call has done real work, so that a wait for it starts its patience anew. */
TALLY_API void tally_sink_report_progress(tally_sink_context *context);

/* True once the run has stopped waiting for the sink, and may have let go of its folder. The call
 * in progress should fail as soon as it can. Safe on any thread. */
TALLY_API bool tally_sink_is_abandoned(const tally_sink_context *context);

/* ---- The sinks of a folder ---- */

typedef struct tally_sink_state {
    size_t size;
    const char *name;
    int64_t rows_behind; /* Live rows after its position. */
    bool superseded;     /* It has yet to learn that rows which it holds were superseded. */
    bool finished;       /* It has been told how the run's last opening ended. */
} tally_sink_state;

typedef void (*tally_sink_visitor)(void *context, const tally_sink_state *state);

/* Calls `visit` for each sink that has a saved position in the run's folder `dir`, in order of
 * name. It only reads, and the run may be live. */
TALLY_API tally_status tally_list_sinks(const char *dir, tally_sink_visitor visit, void *context,
                                        tally_error *error);

/* Drops the saved position of the sink that tally_list_sinks calls `name`, so that it is no longer
 * listed or synced. What it wrote stays, and if it is given again it starts anew. TALLY_BUSY if the
 * run is live. */
TALLY_API tally_status tally_forget_sink(const char *dir, const char *name, tally_error *error);

typedef struct tally_sync_options {
    size_t size;
    /* As in tally_run_options. With none of either: each sink that has a saved position. */
    const char *const *sinks;
    size_t sink_count;
    const tally_sink *const *custom_sinks;
    size_t custom_sink_count;

    /* Hooks, each optional, called with `context` on the caller's thread. */
    void *context;
    void (*on_warning)(void *context, const char *message); /* NULL prints to standard error. */
    /* A few times a second for each sink, and once with `done` when it is up to date. `rows` is how
     * many it has been given in this call. */
    void (*on_progress)(void *context, const char *sink, int64_t rows, bool done);
} tally_sync_options;

/* Brings sinks up to date with the run in `dir`, adding those that are new. NULL options are all
 * zeros. TALLY_BUSY if the run is live; TALLY_IO if a sink stays behind, after the others are done
 * and a warning has said why. */
TALLY_API tally_status tally_sync(const char *dir, const tally_sync_options *options,
                                  tally_error *error);

#ifdef __cplusplus
}
#endif

#endif
