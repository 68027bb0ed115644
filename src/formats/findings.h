/* What reading has found out about a run, other than its rows: names, config, state and notes. */
#ifndef TALLY_FORMATS_FINDINGS_H
#define TALLY_FORMATS_FINDINGS_H

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/config.h"
#include "formats/progress.h"

enum { TALLY_MAX_NOTES = 100, TALLY_FOREIGN_ID_SIZE = 128 };

typedef struct tally_findings {
    const char *format;
    char run_id[TALLY_FOREIGN_ID_SIZE]; /* Empty if the format has none. */
    tally_run_state state;
    double start_time;
    double update_time;
    bool has_epochs;
    bool has_wall_times;
    tally_names names;
    tally_config config;

    tally_note notes[TALLY_MAX_NOTES + 1];
    size_t note_count;
    uint64_t unlisted_notes;
    bool notes_failed; /* Memory was short for one. */

    /* Points that a format stores one by one share a row only if their times are the same. */
    bool exact_times;
    bool copies_names;     /* The caller needs a point's name no longer than its row. */
    unsigned listed_kinds; /* Of attachments. */
    tally_progress progress;

    char parent_id[TALLY_RUN_ID_SIZE]; /* Empty if there is none. */
    int64_t parent_step;

    const char *root;       /* If set, no file is read that lies outside this real path. */
    bool gives_superseded;  /* Superseded rows are given too, */
    bool row_is_superseded; /* and this tells whether the last one given was. */
    /* How often the rows given so far have turned out to be no longer the run's: for a rollback, or
     * for a file that was replaced. Whoever keeps rows must then read them anew. */
    uint64_t rollbacks;
    /* The caller would rather do that, with this unset, than have a format look ahead for them. */
    bool minds_rollbacks;

    /* For a run of several logs. */
    uint32_t writer;         /* Numbers the log of the last item given. The main one is 0. */
    bool row_is_beside;      /* The last row given is not of the main log, which has rows. */
    size_t running_parts;    /* As in tally_run_info. */
    uint64_t config_version; /* Rises when a key of a log's config may have changed. */
    bool wants_no_points;    /* A summary may leave them out. */
} tally_findings;

static inline void tally_note_change_time(tally_findings *findings, const struct stat *file) {
    double changed = (double)file->st_mtim.tv_sec + (double)file->st_mtim.tv_nsec * 1e-9;
    if (changed > findings->update_time)
        findings->update_time = changed;
}

#endif
