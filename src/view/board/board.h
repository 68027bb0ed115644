/* Some runs, kept up to date. Any thread may look at them, and several may at once.
 *
 * New runs and points are looked for several times a second, and a search that takes long is
 * repeated less often. A run that cannot be read is listed with the reason, and tried again when it
 * changes. A point takes 4 or 8 bytes, and each series of each run about 300 more. */
#ifndef TALLY_VIEW_BOARD_BOARD_H
#define TALLY_VIEW_BOARD_BOARD_H

#include "view/board/loader.h"

enum { TALLY_MOST_WORKERS = 32 };

/* What may change under the board's lock alone. */
typedef struct tally_run_standing {
    int64_t version;
    bool loading; /* It has not been read to its end since it was last begun. */
    bool gone;
    char run_id[TALLY_RUN_ID_SIZE], parent_id[TALLY_RUN_ID_SIZE]; /* Empty for none. */
} tally_run_standing;

/* It lasts as long as its board, also when its folder has gone. */
typedef struct tally_board_run {
    size_t id;
    char *path, *name;
    tally_loader loader;

    /* Under the board's lock. */
    tally_run_standing standing;
    bool is_found; /* By the last search. */
    bool is_busy;  /* A worker has it. */
    double due;    /* When it has its next turn. */

    /* Its worker's. Its files' sizes and times when it was last begun. After a failure it is left
     * alone until they change, or until `retry_time`. */
    uint64_t stamp;
    double retry_time;
} tally_board_run;

typedef struct tally_board {
    tally_loader_shared shared;

    pthread_mutex_t lock;   /* For the rest. Nobody reads a file while holding it. */
    tally_board_run **runs; /* By id. */
    size_t run_count, run_capacity;
    tally_names paths; /* Of a watched board, numbered as the runs are. */
    int64_t version, names_version, settings_version;

    pthread_cond_t work, pause;
    pthread_t threads[1 + TALLY_MOST_WORKERS];
    size_t thread_count, busy_count;
    double last_turn_time;
} tally_board;

/* For the server: finds the runs under `root`, and reads and follows them on threads of its own. It
 * reads no file that a link puts outside the root. */
tally_status tally_board_watch(const char *root, tally_board **board, tally_error *error);
/* For a report or a chart: an empty board, which will keep the chosen series and attachments. */
tally_status tally_board_new(tally_choice choice, tally_board **board, tally_error *error);
/* Reads a run whole into such a board, while nobody looks at it. Its id is its place. After a
 * failure the board is without it. */
tally_status tally_board_read(tally_board *board, const char *path, const char *name,
                              tally_error *error);
/* Takes NULL. */
void tally_board_free(tally_board *board);

/* The run whose state this one loaded, if the board has it. */
tally_board_run *tally_board_parent(tally_board *board, const tally_board_run *run);
tally_run_standing tally_board_standing(tally_board *board, const tally_board_run *run);

#endif
