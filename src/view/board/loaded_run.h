/* A run as it is kept for drawing: all of its points, and all else but its attachments' contents.
 */
#ifndef TALLY_VIEW_BOARD_LOADED_RUN_H
#define TALLY_VIEW_BOARD_LOADED_RUN_H

#include "base/config.h"
#include "steptally/read.h"
#include "view/board/store.h"
#include "view/runs/extent.h"
#include "view/runs/latest_events.h"

typedef struct tally_listed_attachment {
    tally_attachment attachment; /* Without its content. */
    int64_t step;
    double wall_time;
} tally_listed_attachment;

/* The attachments of one name. */
typedef struct tally_attachment_list {
    tally_listed_attachment *items;
    size_t count, capacity;
} tally_attachment_list;

typedef struct tally_loaded_run {
    tally_names names; /* They number the series of both stores. */
    tally_store live, superseded;
    tally_extent extent; /* Of the live rows, but its first time may be a superseded row's. */
    int64_t superseded_count;

    tally_latest_events events;
    tally_names attachment_names;
    tally_attachment_list *listings; /* Numbered as those names are. */
    size_t listing_count, listing_capacity;

    /* What the reader has learnt. */
    const char *format;                             /* NULL until it is known. */
    char run_id[128], parent_id[TALLY_RUN_ID_SIZE]; /* Empty for none. */
    int64_t parent_step;
    tally_run_state state;
    double start_time, update_time;
    tally_config config;
    tally_buffer notes; /* Their messages, each with its NUL. */
    bool is_damaged;    /* One of them tells of damage. */
    char *failure;      /* Why it cannot be read, or read on; else NULL. */
} tally_loaded_run;

/* NULL if memory is short. */
tally_loaded_run *tally_loaded_run_new(tally_spool *spool);
/* Takes NULL. */
void tally_loaded_run_free(tally_loaded_run *run);

/* These are false if memory is short. */
bool tally_load_attachment(tally_loaded_run *run, const tally_row *row,
                           const tally_attachment *listed);
bool tally_load_names(tally_loaded_run *run, const tally_names *names);

/* What has changed, as bits. Each of the others comes with the first. */
enum { TALLY_NEW_CONTENT = 1, TALLY_NEW_NAMES = 2, TALLY_NEW_SETTINGS = 4, TALLY_ALL_NEW = 7 };

/* Adds to `news`. */
tally_status tally_load_info(tally_loaded_run *run, const tally_run_info *info, unsigned *news,
                             tally_error *error);

/* TALLY_NO_NAME if there is none. */
static inline uint32_t tally_loaded_series(const tally_loaded_run *run, const char *name) {
    return tally_names_find(&run->names, name, strlen(name));
}

/* NULL if there are none. */
const tally_attachment_list *tally_loaded_attachments(const tally_loaded_run *run,
                                                      const char *name);

#endif
