/* The recorder: it takes finished rows and events, and keeps them in a run log and in sinks. It
 * knows no rank, and once it is open nothing that it does can fail. */
#ifndef TALLY_RUN_RECORDER_H
#define TALLY_RUN_RECORDER_H

#include "base/caller.h"
#include "runlog/writer.h"
#include "sinks/sinks.h"
#include "steptally/steptally.h"

/* All zeros takes everything and keeps nothing, as does one that is closed. */
typedef struct tally_recorder {
    const tally_caller *caller;
    tally_writer *writer; /* NULL without a folder. */
    tally_sinks *sinks;
} tally_recorder;

/* These three use the folder, the sinks and the config of `options`. */

/* Refuses what can never work, before anything is touched. */
tally_status tally_recorder_check(const tally_run_options *options, tally_error *error);
/* Takes over the custom sinks, also on failure, after which the recorder is to be closed. */
tally_status tally_recorder_open(tally_recorder *recorder, const tally_caller *caller,
                                 const tally_run_options *options, tally_writer_start *start,
                                 tally_error *error);
/* Releases the custom sinks, where no recorder will be opened. */
void tally_recorder_decline(const tally_run_options *options);

void tally_recorder_close(tally_recorder *recorder, int64_t place, const tally_counters *counters,
                          tally_outcome outcome);

/* What these add waits for the next tally_recorder_append. */
void tally_recorder_add_row(tally_recorder *recorder, const tally_row *row);
/* `place` is the next sequence number. */
void tally_recorder_add_counters(tally_recorder *recorder, int64_t place,
                                 const tally_counters *counters);
/* Likewise, but only if the run log would not show that the run has come so far. A state from a
 * place that the log has not reached means that rows were lost. */
void tally_recorder_add_place(tally_recorder *recorder, int64_t place,
                              const tally_counters *counters);
void tally_recorder_add_event(tally_recorder *recorder, const tally_event *event);
/* An event that concerns no metric and no rank. */
void tally_recorder_tell(tally_recorder *recorder, const char *kind, int64_t step,
                         const char *format, ...) TALLY_PRINTF(4);
/* The settings have passed tally_config_check. */
void tally_recorder_add_config(tally_recorder *recorder, const tally_setting *settings,
                               size_t count, int64_t step);

void tally_recorder_append(tally_recorder *recorder);
/* Waits for the disk and the file sinks. */
void tally_recorder_flush(tally_recorder *recorder);

/* As the writer's calls, but a failure is a warning. With `other_state`, `place` is not used. */
void tally_recorder_restore(tally_recorder *recorder, int64_t sequence, const char *other_state,
                            int64_t place);
void tally_recorder_rewind(tally_recorder *recorder, int64_t sequence, int64_t step,
                           int64_t *epoch);
void tally_recorder_move_changes(tally_recorder *recorder, int64_t from, int64_t to);

/* Says that the rows from `step` on are lost: in an event, and in a warning that adds `advice`. */
void tally_recorder_tell_lost(tally_recorder *recorder, tally_warnings *warnings, int64_t step,
                              const char *advice, const char *format, ...) TALLY_PRINTF(5);
/* Does so if the run log lacks the last rows before a saved state's place. */
void tally_recorder_tell_missing(tally_recorder *recorder, int64_t place,
                                 const tally_counters *counters);
/* Likewise for a rewind from step `from` to a later one. */
void tally_recorder_tell_missing_steps(tally_recorder *recorder, int64_t from, int64_t to);

#endif
