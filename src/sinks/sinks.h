/* A run's sinks, each following the run log on a thread of its own. */
#ifndef TALLY_SINKS_SINKS_H
#define TALLY_SINKS_SINKS_H

#include "runlog/writer.h"
#include "sinks/follower.h"

typedef struct tally_sinks tally_sinks;

/* A sink that is asked for by name, or given as a table. */
typedef struct tally_sink_list {
    const char *const *names;
    size_t name_count;
    const tally_sink *const *custom;
    size_t custom_count;
} tally_sink_list;

/* Refuses what can never work, such as an unknown name, before the folder is touched. */
tally_status tally_sinks_check(const tally_sink_list *list, const char *dir, tally_error *error);
/* Releases the custom sinks of a list that will not be opened. */
void tally_sinks_decline(const tally_sink_list *list);

/* Takes over the custom sinks, also on failure. `writer` and `dir` are NULL for a run with no
 * folder. The writer's opening config has been appended. `part` is NULL for the main run. */
tally_status tally_sinks_open(const tally_sink_list *list, const char *dir, const char *part,
                              tally_writer *writer, const tally_writer_start *start,
                              tally_warnings *warnings, tally_sinks **sinks, tally_error *error);

/* In a part: adds the sinks that have a position in the run. A flush and the close do so again,
 * since the main run may have started later. */
void tally_sinks_follow_saved(tally_sinks *sinks, bool is_closing);

/* Fills `sink` as tally_sink_named does. */
typedef tally_status tally_sink_maker(const char *name, tally_sink *sink, tally_error *error);
/* For a caller that can make more of those than the library can. It follows them at once. */
void tally_sinks_make_saved_with(tally_sinks *sinks, tally_sink_maker *make);

/* With no run log to follow, rows and settings are handed over in memory. Neither waits. */
void tally_sinks_offer_row(tally_sinks *sinks, const tally_row *row);
void tally_sinks_offer_config(tally_sinks *sinks, const tally_setting *settings, size_t count);

/* Waits for the file sinks, and warns after 30 s without progress. */
void tally_sinks_flush(tally_sinks *sinks);
/* Waits likewise for all sinks, finishes them and frees them. Takes NULL. */
void tally_sinks_close(tally_sinks *sinks, tally_outcome outcome);

/* ---- What a live run and tally_sync share ---- */

enum { TALLY_MAX_SINKS = 256 };

struct tally_sinks {
    tally_warnings *warnings; /* Borrowed. */
    /* For the sinks that a part adds later. The run's texts are its own; in others it is zeros. */
    tally_followed run;
    tally_sink_maker *make;
    size_t count;
    tally_follower *followers[];
};

/* Takes over the custom sinks, also on failure. */
tally_status tally_sinks_follow(const tally_sink_list *list, const tally_followed *run,
                                tally_sinks **made, tally_error *error);
void tally_sinks_free(tally_sinks *sinks);

#endif
