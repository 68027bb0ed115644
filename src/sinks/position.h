/* How far a durable sink has got, kept in one small file for each sink in <dir>/.sinks. */
#ifndef TALLY_SINKS_POSITION_H
#define TALLY_SINKS_POSITION_H

#include "runlog/lock.h"
#include "runlog/reader.h"

#define TALLY_SINKS_FOLDER ".sinks"

enum { TALLY_MAX_SINK_NAME_BYTES = 4096, TALLY_MAX_NOTE_BYTES = 64 << 20 };

/* In one log. */
typedef struct tally_position {
    int64_t sequence; /* Of the last row given; -1 before the first. */
    uint64_t offset;  /* Where a reader finds that row. */
    int64_t last_cut; /* The run log's newest cut when the rows were read. */
    /* The main log's size when the sink was last finished; of a part's, what it has been given. */
    uint64_t finished_at;
} tally_position;

#define TALLY_FIRST_POSITION ((tally_position){.sequence = -1, .last_cut = -1})

void tally_put_position(tally_buffer *out, const tally_position *position);
tally_position tally_get_position(tally_cursor *in);

/* What a file holds. */
typedef struct tally_saved_position {
    tally_position main;
    char *note;         /* May be NULL. */
    tally_buffer parts; /* As tally_put_part_positions writes it. */
} tally_saved_position;

/* Leaves the first position. */
void tally_saved_position_free(tally_saved_position *saved);

/* Whose position it is. */
typedef struct tally_position_key {
    const char *dir;
    const char *run_id;
    const char *sink;
} tally_position_key;

/* A file that is missing, damaged or another run's is not `*found`, and gives the first position.
 * It frees what `saved` held. */
tally_status tally_position_load(tally_position_key key, tally_saved_position *saved, bool *found,
                                 tally_error *error);
tally_status tally_position_save(tally_position_key key, const tally_saved_position *saved,
                                 bool durable, tally_error *error);

tally_status tally_position_remove(tally_position_key key, tally_error *error);

/* The lock of a part that delivers to the sink, as tally_lock_try takes it. */
tally_status tally_position_lock(tally_position_key key, tally_lock **lock, tally_error *error);
/* TALLY_BUSY if a part has that lock. */
tally_status tally_position_check_free(tally_position_key key, tally_error *error);

/* Fills `names` with the sinks that have a position in this run, as tally_names_sort leaves it. */
tally_status tally_position_list(const char *dir, const char *run_id, tally_names *names,
                                 tally_error *error);

/* Moves a reader with TALLY_READ_SUPERSEDED to the position or before it. `*superseded` is set if
 * the rows up to it may have changed: by a cut, or because a power cut took the log's tail. */
tally_status tally_position_seek(const tally_position *position, tally_log_reader *reader,
                                 bool *superseded, tally_error *error);

#endif
