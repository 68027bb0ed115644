/* Logging: open a run, define metrics, log values, commit rows.
 *
 * Threads. Calls on one run and its metrics must not overlap; separate runs share nothing. There
 * is one exception, for language bindings: while a call is inside the transport's all_gather or
 * between the two wait hooks, another thread may call tally_define and the calls that only read.
 *
 * Ranks. A call marked "collective" is made by all ranks. No other call communicates. When a
 * collective call fails with anything but TALLY_INVALID or TALLY_NONFINITE, the run has failed:
 * it keeps what it can, communicates no more, and needs only tally_run_free.
 *
 * Arguments are borrowed for the length of the call, unless their comment says otherwise. */
#ifndef STEPTALLY_STEPTALLY_H
#define STEPTALLY_STEPTALLY_H

#include "steptally/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tally_run tally_run;
typedef struct tally_metric tally_metric;
struct tally_sink;      /* steptally/sink.h */
struct tally_transport; /* steptally/transport.h */

/* ---- Opening and closing ---- */

/* For sync_every: only tally_flush, tally_end_epoch and tally_close exchange. Whatever sync_every
 * is, a run of one rank writes its commits once they take 16 MiB. */
#define TALLY_SYNC_NEVER 0

#define TALLY_MAX_LAG 1024

typedef struct tally_run_options {
    size_t size;
    const char *dir; /* The run's folder, made if missing. NULL writes nothing to disk. */
    bool resume;     /* false refuses a folder that holds a run. */

    const char *const *sinks; /* "tensorboard", "csv", "jsonl", "mlflow", "mlflow:URI". */
    size_t sink_count;
    /* The run copies these structs and releases each, on every rank, also if opening fails. */
    const struct tally_sink *const *custom_sinks;
    size_t custom_sink_count;

    const tally_setting *config;
    size_t config_count;

    /* NULL for one process. The run copies the struct and releases it, also if opening fails. */
    const struct tally_transport *transport;
    int writer_rank;
    int64_t sync_every; /* Commits to an exchange, or TALLY_SYNC_NEVER. */
    /* If not NULL, why this rank cannot open the run: opening then fails on every rank. */
    const char *refusal;

    /* Hooks, each optional, called with `context` on the thread that called the run. */
    void *context;
    void (*on_warning)(void *context, const char *message); /* NULL prints to standard error. */
    void (*before_wait)(void *context); /* The run is about to wait for a disk or a sink. */
    void (*after_wait)(void *context);
    /* Asked several times a second while the run waits for a lock or a sink. False ends the wait:
     * opening fails with TALLY_INTERRUPTED, and sinks are left to catch up later. */
    bool (*keep_waiting)(void *context);

    /* Up to TALLY_MAX_LAG. A commit does not wait for its own exchange: after commit k, every rank
     * has exactly the results that it would have had after commit k - lag. The rows stay the same.
     * Every other collective call catches up, and so does a commit that gives TALLY_NONFINITE,
     * whose later rows give no second one. A failed exchange is told when its results are due.
     * With sync_every, the results of each exchange come `lag` commits after it began. If only some
     * ranks give a commit its step, the others' counters follow when they catch up. */
    int64_t lag;

    /* If not NULL, a name such as "eval": this writes beside the run in `dir`, which may be live,
     * finished or yet to start, with a log and counters of its own. `resume` is about that log. */
    const char *part;

    /* If `dir` holds a run, take the first of "dir-2", "dir-3" and so on that does not exist.
     * `resume` then does not count. */
    bool next_free_dir;
} tally_run_options;

/* One process, no folder, resume, and an exchange at every commit. */
static inline tally_run_options tally_run_defaults(void) {
    tally_run_options options = {sizeof options, NULL, true, NULL, 0, NULL, 0,
                                 NULL,           0,    NULL, 0,    1, NULL, NULL,
                                 NULL,           NULL, NULL, NULL, 0, NULL, false};
    return options;
}

/* Collective. On success the caller owns `*run`, and frees it with tally_run_free. */
TALLY_API tally_status tally_run_open(const tally_run_options *options, tally_run **run,
                                      tally_error *error);

/* Collective. Writes what is still open, waits for the disk and the sinks, and releases the
 * transport. Closing again, or in a forked child, does nothing. Results stay readable. */
TALLY_API tally_status tally_close(tally_run *run, tally_error *error);

/* Closes without communicating, as TALLY_FAILED or TALLY_EXITED. On one rank the open windows are
 * written as usual; on several, the writer's are kept as an event. `reason` may be NULL. */
TALLY_API void tally_abandon(tally_run *run, tally_outcome outcome, const char *reason);

/* Frees the run and its metrics, abandoning it as TALLY_EXITED if it is open. Takes NULL. */
TALLY_API void tally_run_free(tally_run *run);

/* Adds to the config; a key that exists takes the new value. Only the writer rank's call counts. */
TALLY_API tally_status tally_update_config(tally_run *run, const tally_setting *settings,
                                           size_t count, tally_error *error);

/* ---- Metrics ---- */

/* Bits: a metric with several has the series "name/mean", "name/max" and so on.
 *
 * A total is written whenever its window had a value, and takes no `across`. A rate's window opens
 * at the last commit or end of an epoch (for an epoch window, the latter), or when the run was
 * opened. The host runs ahead of a GPU, so with sync_every above 1 a step rate covers the time
 * between exchanges, and is written on the last of their rows. A lag leaves each window between its
 * own commits.
 *
 * A quantile's place among the values is computed exactly from the digits of its name, and is at
 * least the first. Infinities count, and ints give an int. Past 4,096 values it is rounded to 8
 * bits, with ties to even, and kept within the least and the greatest.
 *
 * A histogram's outer edges are its min and max. The others are the multiples of a power of two,
 * and empty buckets in a row are joined. Past 4,096 values, each edge moves by up to 0.4% to where
 * rounding to 8 bits changes. */
typedef enum tally_reducer {
    TALLY_MEAN = 1,
    TALLY_SUM = 2,
    TALLY_MIN = 4,
    TALLY_MAX = 8,
    TALLY_LAST = 16,
    TALLY_STD = 32,   /* The weighted population standard deviation. */
    TALLY_TOTAL = 64, /* The sum since the run began. */
    TALLY_RATE = 128, /* The sum, over the seconds that the window was open on the writer rank. */
    /* Samples that share an id, on any ranks, are the norms of the shards of one vector. The result
     * is the mean, over ids, of the norm of the whole. It goes with no other reducer. */
    TALLY_NORM = 256,
    TALLY_QUANTILES = 512, /* Those that the options list, each as a reducer of its own. */
    TALLY_HISTOGRAM = 1024 /* Its result is an attachment of the row, and no series of numbers. */
} tally_reducer;

/* For `across`: series that tell the ranks apart, from the ranks that have a result. A
 * reducer's name comes first and a window's last, as in "name/sum/max_epoch". */
typedef enum tally_across {
    /* "name/min", "name/mean", "name/max", "name/min_rank" and "name/max_rank". The lowest rank
     * wins a tie, and a NaN is both the least and the greatest. */
    TALLY_ACROSS_SPREAD = 13,
    TALLY_ACROSS_EACH = 14, /* "name/rank<R>". */
    /* The mean as "name", and with several ranks the spread too. */
    TALLY_ACROSS_MEAN_AND_SPREAD = 15
} tally_across;

typedef enum tally_nonfinite {
    TALLY_NONFINITE_KEEP = 0,
    TALLY_NONFINITE_SKIP = 1,
    TALLY_NONFINITE_RAISE = 2 /* Kept, and the next exchange gives TALLY_NONFINITE on all ranks. */
} tally_nonfinite;

typedef struct tally_metric_options {
    size_t size;
    unsigned reduce; /* tally_reducer bits. */
    /* 0 pools the values of all ranks. TALLY_MEAN, _SUM, _MIN, _MAX or one of tally_across
     * combines their own results. */
    unsigned across;
    tally_nonfinite nonfinite;
    bool on_step;
    bool on_epoch;
    bool sync_dist;     /* false keeps the metric on its rank. */
    bool logger;        /* false keeps it out of the run log and the sinks. */
    bool prog_bar;      /* The one option that may differ between ranks. */
    bool name_reducers; /* Name the series "name/mean" even with a single reducer. */
    double norm_order;  /* For TALLY_NORM: above 0, or infinity. */
    /* For TALLY_QUANTILES: names from "p0" to "p100" with commas between, such as "p50,p99.9". */
    const char *quantiles;
} tally_metric_options;

/* A mean over each step, on all ranks, written to the run log. */
static inline tally_metric_options tally_metric_defaults(void) {
    tally_metric_options options = {sizeof options, TALLY_MEAN, 0,    TALLY_NONFINITE_KEEP,
                                    true,           false,      true, true,
                                    false,          false,      0,    NULL};
    return options;
}

/* Finds or makes the metric `name`; NULL options are the defaults. The run owns the handle. A name
 * keeps its options. "step", "epoch" and "wall_time" give handles that set that field of the next
 * row, and ignore the options. */
TALLY_API tally_status tally_define(tally_run *run, const char *name,
                                    const tally_metric_options *options, tally_metric **metric,
                                    tally_error *error);

/* Forgets a metric that has never had a value, so that a refused first call leaves no trace. The
 * handle is dead afterwards. Does nothing, and returns false, for any other metric. */
TALLY_API bool tally_undefine(tally_metric *metric);

/* Adds a value. It never communicates, and in steady state never allocates. A weight of 0 leaves
 * the value out; a negative or non-finite one is TALLY_INVALID. A failure changes nothing,
 * but for TALLY_NO_MEMORY in a metric with a rate among its reducers, which makes that rate NaN. */
TALLY_API tally_status tally_log(tally_metric *metric, tally_value value, tally_value weight,
                                 tally_error *error);

typedef enum tally_dtype {
    TALLY_DTYPE_BOOL = 0, /* One byte each; any but 0 counts as 1. */
    TALLY_DTYPE_INT32 = 1,
    TALLY_DTYPE_INT64 = 2,
    TALLY_DTYPE_FLOAT32 = 3,
    TALLY_DTYPE_FLOAT64 = 4,
    TALLY_DTYPE_VALUE = 5 /* tally_value */
} tally_dtype;

/* Contiguous, aligned arrays of `count` elements. */
typedef struct tally_samples {
    size_t size;
    size_t count;
    const void *values;
    const void *weights; /* NULL gives each sample the `weight` of the call. */
    const int64_t *ids; /* If not NULL, an id counts once a window: the lowest rank's first copy. */
    tally_dtype value_dtype;
    tally_dtype weight_dtype;
} tally_samples;

/* Adds each sample as tally_log would. A failure adds none of them. */
TALLY_API tally_status tally_log_samples(tally_metric *metric, const tally_samples *samples,
                                         tally_value weight, tally_error *error);

/* Fills `metrics` with the handles of "name/0" to "name/<count - 1>", each as tally_define would.
 * A refusal defines none of them. `count` is at most 65,536. */
TALLY_API tally_status tally_define_vector(tally_run *run, const char *name,
                                           const tally_metric_options *options, size_t count,
                                           tally_metric **metrics, tally_error *error);

/* Adds each sample to the metric at its index. A failure adds none of them. */
TALLY_API tally_status tally_log_vector(tally_metric *const *metrics, const tally_samples *samples,
                                        tally_value weight, tally_error *error);

/* Computes a derived value from its sources' results. It must not call the run. On failure the
 * value is NaN, and the first such error's message becomes a warning. */
typedef tally_status (*tally_derivation)(void *context, const tally_value *sources, size_t count,
                                         tally_value *result, tally_error *error);

/* Gives each row that has all of `sources` the series `name`. `context` must outlive the run.
 *
 * A source is the name of a series, such as "name/mean", and sources that are _step/_epoch pairs
 * give such a pair. The result is on the progress bar if all sources are. A cycle, or a name that
 * is also logged, is refused. Closing warns if no row had all of the sources. */
TALLY_API tally_status tally_derive(tally_run *run, const char *name, tally_derivation function,
                                    void *context, const char *const *sources, size_t count,
                                    tally_error *error);

/* ---- Timers and the machine ---- */

/* The options of a timer, whose name should be "time/<section>": seconds add up within a window,
 * and several ranks give their mean and their spread. */
static inline tally_metric_options tally_timer_defaults(void) {
    tally_metric_options options = tally_metric_defaults();
    options.reduce = TALLY_SUM;
    options.across = TALLY_ACROSS_MEAN_AND_SPREAD;
    return options;
}

/* Seconds on a clock that never jumps. */
TALLY_API double tally_now(void);

/* Logs the seconds since `started`, which tally_now gave. For a device's work, give the seconds
 * between two of its events to tally_log. */
TALLY_API tally_status tally_log_time(tally_metric *timer, double started, tally_error *error);

/* Logs the use of CPUs, memory, disks, the network and this process's GPUs, under "system/" and
 * with TALLY_ACROSS_MEAN_AND_SPREAD. What the machine cannot tell is left out. `disk` is a path on
 * the disk whose room counts, or NULL for the working directory. */
TALLY_API tally_status tally_log_system(tally_run *run, const char *disk, tally_error *error);

/* ---- Text, tables and images ---- */

/* Each belongs to the next commit's row, and any rank may log one. What is given is copied, with
 * U+FFFD for each byte of a text that is not UTF-8. One that is too large is TALLY_INVALID.
 *
 * If the epoch ends first and no step window is open, they go into the epoch's row. A saved state
 * holds those that wait for a commit, so tally_flush sends them to all ranks, even the writer's;
 * commit first to spare that. */

/* `length` is in bytes, and the text need not end with a NUL. */
TALLY_API tally_status tally_log_text(tally_run *run, const char *name, const char *text,
                                      size_t length, tally_error *error);

/* The tables that a row gets under one name are joined, in order of rank. */
TALLY_API tally_status tally_log_table(tally_run *run, const char *name,
                                       const tally_media_table *table, tally_error *error);

/* The bytes of a PNG or JPEG file. `caption` may be NULL. */
TALLY_API tally_status tally_log_image(tally_run *run, const char *name, const void *file,
                                       size_t length, const char *caption, tally_error *error);

typedef enum tally_pixel_type {
    TALLY_PIXELS_UINT8 = 0,
    /* From 0 to 1, and clipped to that; but from 0 to 255 if one is above 8, and from -1 to 1 if
     * one is below -0.5 and none is beyond 1.25 either way. A NaN is 0. */
    TALLY_PIXELS_FLOAT32 = 1
} tally_pixel_type;

typedef struct tally_pixels {
    size_t size;
    const void *data; /* Contiguous, from the top line down. */
    tally_pixel_type type;
    size_t count; /* Of images, which are laid out in a grid, eight to a line. 0 means 1. */
    size_t height, width;
    unsigned channels;   /* 1 grey, 2 grey and alpha, 3 RGB, 4 RGBA. */
    bool channels_first; /* Each channel of an image is a plane, as in torch. */
} tally_pixels;

/* Logs them as a PNG file. TALLY_UNSUPPORTED if the machine has no zlib. */
TALLY_API tally_status tally_log_pixels(tally_run *run, const char *name,
                                        const tally_pixels *pixels, const char *caption,
                                        tally_error *error);

/* ---- GPU memory ---- */

typedef enum tally_gpu_memory {
    TALLY_GPU_MEMORY_ALL = 0,    /* "gpu_memory/rank<R>/gpu<I>", where I is CUDA's number. */
    TALLY_GPU_MEMORY_MIN_MAX = 1 /* "min_gpu_mem" and "max_gpu_mem", over all ranks' cards. */
} tally_gpu_memory;

/* Logs the MiB in use, by any process, on each NVIDIA card where this process has a context. It
 * makes no context and waits for no kernel. With no such card, or one that cannot be read, it warns
 * once, logs the rest and succeeds.
 *
 * A card's series has the greatest reading in the window. It loads libcuda.so.1 and NVML at its
 * first call, and before driver 510 the figure includes what the driver reserves. Cards and MIG
 * slices are matched by UUID, so CUDA_VISIBLE_DEVICES and CUDA's ordering do not confuse them. */
TALLY_API tally_status tally_log_gpu_memory(tally_run *run, tally_gpu_memory mode,
                                            tally_error *error);

typedef struct tally_gpu_reading {
    char name[60];
    unsigned reduce; /* A tally_reducer. */
    double mib;
} tally_gpu_reading;

/* What tally_log_gpu_memory would log, for a caller that holds values back. The run owns the
 * readings, until the next call of either. */
TALLY_API tally_status tally_read_gpu_memory(tally_run *run, tally_gpu_memory mode,
                                             const tally_gpu_reading **readings, size_t *count,
                                             tally_error *error);

/* ---- Rows ---- */

/* Collective. Closes the step windows into a row. With a NULL `step`, the row is at the last value
 * logged as "step", else at tally_run_step.
 *
 * A logged step must be a whole number, and a logged epoch is rounded down. Logging a step writes
 * no row, so there is a warning once a window holds more than 1,000 different steps, or ten when
 * the epoch or the run ends with no commit at all. A run that counts its own steps, or was
 * reopened, warns once when a commit takes its step back. */
TALLY_API tally_status tally_commit(tally_run *run, const int64_t *step, tally_error *error);

/* tally_commit, for a caller that replays a commit that it held back since `wall_time`. */
TALLY_API tally_status tally_commit_at(tally_run *run, const int64_t *step, double wall_time,
                                       tally_error *error);

/* Collective. tally_commit, for a late result: the row moves no counter and no rate's clock. With a
 * NULL `step` and none logged, it is at the step of the last commit. Like tally_flush, it waits for
 * the other ranks' commits so far; if one of those gives TALLY_NONFINITE, the windows stay open.
 *
 * Its epoch is the current one, unless one was logged. A rewind goes by the row's step, and loading
 * a state supersedes it if it was written after that state. */
TALLY_API tally_status tally_commit_aside(tally_run *run, const int64_t *step, tally_error *error);

/* Collective. Commits any open step windows, writes the epoch row and starts the next epoch. */
TALLY_API tally_status tally_end_epoch(tally_run *run, const int64_t *step, tally_error *error);

/* Collective. Exchanges the commits so far, gathers the epoch windows for tally_save_state, and
 * waits for the disk and the file sinks. It closes no window. */
TALLY_API tally_status tally_flush(tally_run *run, tally_error *error);

/* The step that `value` stands for: TALLY_INVALID unless it is a whole number within int64. */
TALLY_API tally_status tally_step_from(tally_value value, int64_t *step, tally_error *error);

/* ---- Looking at a run: none of these communicates ---- */

/* The real path of the folder on the writer rank, or NULL if there is none. It is the same on all
 * ranks, and lives as long as the run. */
TALLY_API const char *tally_run_dir(const tally_run *run);
/* Likewise, 32 hexadecimal digits that a reopened run keeps. */
TALLY_API const char *tally_run_id(const tally_run *run);
/* What the folder held, with what this rank has added. Valid until tally_update_config. */
TALLY_API const tally_setting *tally_run_config(const tally_run *run, size_t *count);

/* The step that the next commit gets, unless it is given another. */
TALLY_API int64_t tally_run_step(const tally_run *run);
/* The current epoch, which starts at 0. */
TALLY_API int64_t tally_run_epoch(const tally_run *run);
/* This process's rank, from 0. */
TALLY_API int tally_run_rank(const tally_run *run);
/* How many ranks the run has. */
TALLY_API int tally_run_world_size(const tally_run *run);
/* Whether this is the rank that writes the run log and feeds the sinks. */
TALLY_API bool tally_run_is_writer(const tally_run *run);
/* False once the run is closed or has failed. */
TALLY_API bool tally_run_is_open(const tally_run *run);
/* 1 if the next commit exchanges, 2 if the one after it does, and so on; else INT64_MAX. With a
 * lag, that commit only begins the exchange. */
TALLY_API int64_t tally_commits_to_exchange(const tally_run *run);

/* The latest result of a series, or of the plain name of a _step/_epoch pair. False if none. */
TALLY_API bool tally_latest(const tally_run *run, const char *series, tally_value *value);

typedef struct tally_result {
    size_t size;
    const char *name; /* Lives as long as the run. */
    uint32_t series;  /* As in tally_point. */
    bool logger;      /* False for the plain name of a pair, as is `prog_bar`. */
    bool prog_bar;
    tally_value value;
} tally_result;

/* Fills `result`, whose size the caller has set, with the next series that has changed since it was
 * last given. False when there are no more. */
TALLY_API bool tally_next_change(tally_run *run, tally_result *result);

/* ---- Resuming ---- */

/* The run's state as ASCII text for a checkpoint. The run owns it, until the next such call. With
 * several ranks, call tally_flush first. After tally_abandon, it is the state from just before.
 *
 * On several ranks without a flush, it has this rank's own windows, and with a lag its own commits
 * that are under way. If each rank loads the state that it saved, those become rows, without their
 * rates. If all load one rank's, the totals lack them, and loading warns. Without a lag, commits
 * that sync_every was holding back are in the epoch windows, but their rows are missing and the
 * totals lack them. */
TALLY_API tally_status tally_save_state(tally_run *run, const char **state, tally_error *error);

/* Collective. Goes back to a saved state, at any world size, and supersedes the rows after it.
 *
 * A state of another run, or of another part, supersedes nothing the first time, and after that all
 * that was written since. One that is damaged or of a newer version is refused on every rank, and
 * leaves the run as it was.
 *
 * Events are never superseded. After this call or tally_rewind, each metric's next NaN or infinity
 * is told as if it were its first, and a change of the config that no step has followed yet is
 * recorded at the step that the run goes to. */
TALLY_API tally_status tally_load_state(tally_run *run, const char *state, tally_error *error);

/* Collective. Supersedes the rows at or after `step`, and clears the open windows. With a NULL
 * `epoch`, the run goes to the epoch of the first superseded row.
 *
 * A run with no folder has no rows to supersede, so its epoch and totals stay as they are.
 *
 * It tells of missing rows if `step` is beyond tally_run_step and the log has had a row at every
 * step so far, for two steps or more. In a new folder, or a log that has ever skipped a step, lost
 * rows cannot be told from steps that logged nothing. A job that logs every step only at first gets
 * a needless warning if it rewinds to just after that stretch. */
TALLY_API tally_status tally_rewind(tally_run *run, int64_t step, const int64_t *epoch,
                                    tally_error *error);

#ifdef __cplusplus
}
#endif

#endif
