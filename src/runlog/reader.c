#include "runlog/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "runlog/attached.h"
#include "runlog/lock.h"
#include "runlog/replay.h"

/* A load record, with the step of the "resume" event before it. */
typedef struct parent {
    char run_id[TALLY_RUN_ID_SIZE];
    int64_t place, step;
} parent;

struct tally_log_reader {
    char *path;
    unsigned flags;
    tally_scanner scanner;
    tally_replay replay;
    tally_liveness liveness;
    size_t cuts_applied; /* To `liveness`. */
    uint64_t torn_bytes;
    bool had_writer; /* Just before the opening read the tail. */
    bool at_start;   /* Before the header. */
    tally_point_array last_points;
    struct stat file; /* When it was last known to be this log. */
    parent *parents;
    size_t parent_count, parent_capacity;
    int64_t resumed_step;
    unsigned listed_kinds;
    tally_listing listing; /* For the next row. */
};

static tally_status load(tally_log_reader *reader, tally_error *error) {
    tally_replay *replay = &reader->replay;
    reader->had_writer = tally_log_reader_has_writer(reader);
    tally_status status = tally_replay_load(replay, &reader->scanner, error);
    if (status != TALLY_OK) {
        tally_replay_free(replay);
        *replay = (tally_replay){0};
        return status;
    }
    reader->torn_bytes = replay->file_size > replay->end ? replay->file_size - replay->end : 0;
    reader->cuts_applied = SIZE_MAX;
    tally_log_reader_seek(reader, 0);
    return TALLY_OK;
}

static tally_status open_file(tally_log_reader *reader, const char *path, tally_error *error) {
    struct stat info;
    bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    reader->path = is_folder ? tally_path_join(path, TALLY_RUN_LOG_NAME) : strdup(path);
    if (!reader->path)
        return tally_fail_memory(error);
    int fd = tally_open_file(reader->path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return tally_fail_errno(error, errno, "cannot open \"%s\"", reader->path);
    reader->scanner = tally_scanner_over(fd, reader->path, 0);
    if (fstat(fd, &reader->file) != 0)
        return tally_fail_errno(error, errno, "cannot read \"%s\"", reader->path);
    return load(reader, error);
}

tally_status tally_log_reader_open(const char *path, unsigned flags, tally_log_reader **reader,
                                   tally_error *error) {
    *reader = NULL;
    tally_log_reader *opened = calloc(1, sizeof *opened);
    if (!opened)
        return tally_fail_memory(error);
    opened->flags = flags;
    opened->scanner.fd = -1;
    tally_status status = open_file(opened, path, error);
    if (status == TALLY_OK)
        *reader = opened;
    else
        tally_log_reader_free(opened);
    return status;
}

void tally_log_reader_free(tally_log_reader *reader) {
    if (!reader)
        return;
    if (reader->scanner.fd >= 0)
        close(reader->scanner.fd);
    tally_scanner_free(&reader->scanner);
    tally_replay_free(&reader->replay);
    tally_liveness_free(&reader->liveness);
    tally_listing_free(&reader->listing);
    free(reader->last_points.items);
    free(reader->parents);
    free(reader->path);
    free(reader);
}

static tally_status next_record(tally_log_reader *reader, tally_record *record,
                                tally_error *error) {
    tally_scanner *scanner = &reader->scanner;
    TALLY_TRY(tally_scanner_next(scanner, record, error));
    if (record->type != TALLY_RECORD_NONE || !(reader->flags & TALLY_READ_FOLLOW))
        return TALLY_OK;
    struct stat info;
    if (fstat(scanner->fd, &info) != 0)
        return tally_fail_errno(error, errno, "cannot read \"%s\"", reader->path);
    scanner->end = (uint64_t)info.st_size;
    return tally_scanner_next(scanner, record, error);
}

/* So that the next call meets the record again. It counts then even if it is a copy. */
static void put_back(tally_log_reader *reader, const tally_record *record) {
    reader->scanner.position = record->offset;
    reader->scanner.after_damage = true;
}

/* Leaves out the points whose names are lost. The first time that it meets one of those series, it
 * gives a damage entry instead, and the row comes next. */
static void leave_out_nameless(tally_log_reader *reader, const tally_record *record,
                               tally_entry *entry) {
    tally_point *points = reader->replay.points.items;
    size_t kept = 0;
    bool is_news = false;
    for (size_t i = 0; i < entry->row.count; i++) {
        tally_log_series *series = &reader->replay.digest.series.items[points[i].series];
        if (series->name) {
            points[kept++] = points[i];
        } else {
            is_news |= !series->reported;
            series->reported = true;
        }
    }
    entry->row.count = kept;
    if (is_news) {
        put_back(reader, record);
        *entry = (tally_entry){.kind = TALLY_ENTRY_DAMAGE, .offset = record->offset};
        entry->damaged_bytes = 0;
    } else if (!kept && !reader->listing.count) {
        entry->kind = TALLY_ENTRY_NONE;
    }
}

static void sift_row(tally_log_reader *reader, const tally_record *record, tally_entry *entry) {
    const tally_series_table *table = &reader->replay.digest.series;
    entry->superseded = !tally_is_live(&reader->liveness, &entry->row);
    if (entry->superseded && !(reader->flags & TALLY_READ_SUPERSEDED))
        entry->kind = TALLY_ENTRY_NONE;
    else if (table->names.count < table->count)
        leave_out_nameless(reader, record, entry);
}

static tally_status note_parent(tally_log_reader *reader, tally_cursor load, tally_error *error) {
    tally_cursor state = tally_get_sized(&load);
    parent found = {.place = (int64_t)tally_get_varint(&load), .step = reader->resumed_step};
    tally_get_into(&state, found.run_id, TALLY_RUN_ID_SIZE - 1);
    if (load.failed || strspn(found.run_id, "0123456789abcdef") != TALLY_RUN_ID_SIZE - 1)
        return TALLY_OK;
    if (!TALLY_RESERVE(reader->parents, reader->parent_capacity, reader->parent_count + 1))
        return tally_fail_memory(error);
    reader->parents[reader->parent_count++] = found;
    return TALLY_OK;
}

bool tally_log_reader_parent(const tally_log_reader *reader, char run_id[TALLY_RUN_ID_SIZE],
                             int64_t *step) {
    const tally_liveness *live = &reader->liveness;
    for (size_t index = reader->parent_count; index--;) {
        const parent *each = &reader->parents[index];
        for (size_t span = 0; span < live->count; span++) {
            if (each->place >= live->spans[span].first && each->place <= live->spans[span].end) {
                memcpy(run_id, each->run_id, TALLY_RUN_ID_SIZE);
                *step = each->step;
                return true;
            }
        }
    }
    return false;
}

/* Keeps a list until its row comes. */
static tally_status follow_list(tally_log_reader *reader, const tally_record *record,
                                tally_entry *entry, tally_error *error) {
    tally_listing *listing = &reader->listing;
    if (record->type == TALLY_RECORD_LIST) {
        tally_status status = tally_listing_read(listing, record, reader->listed_kinds);
        if (status == TALLY_NO_MEMORY) {
            put_back(reader, record);
            return tally_fail_memory(error);
        }
        if (status != TALLY_OK) {
            entry->kind = TALLY_ENTRY_DAMAGE;
            entry->damaged_bytes = record->size;
        }
    } else if (entry->kind == TALLY_ENTRY_ROW) {
        tally_listing_give(listing, record->offset, &entry->row);
    } else if (record->type != TALLY_RECORD_NONE && entry->kind != TALLY_ENTRY_DAMAGE) {
        listing->count = 0;
    }
    return TALLY_OK;
}

static bool apply_cuts(tally_log_reader *reader) {
    const tally_cuts *cuts = &reader->replay.digest.cuts;
    if (reader->cuts_applied != cuts->count &&
        !tally_liveness_build(&reader->liveness, cuts->items, cuts->count))
        return false;
    reader->cuts_applied = cuts->count;
    return true;
}

static tally_status pass_header(tally_log_reader *reader, tally_entry *entry, tally_error *error) {
    if (!reader->replay.end && reader->flags & TALLY_READ_FOLLOW)
        TALLY_TRY(load(reader, error));
    *entry = (tally_entry){.kind = TALLY_ENTRY_NONE};
    reader->at_start = !reader->replay.end;
    if (reader->replay.header_damaged) {
        entry->kind = TALLY_ENTRY_DAMAGE;
        entry->damaged_bytes = TALLY_HEADER_BYTES;
    }
    return TALLY_OK;
}

tally_status tally_log_reader_next(tally_log_reader *reader, tally_entry *entry,
                                   tally_error *error) {
    if (reader->at_start) {
        TALLY_TRY(pass_header(reader, entry, error));
        if (reader->at_start || entry->kind != TALLY_ENTRY_NONE)
            return TALLY_OK;
    }
    tally_record record;
    do {
        if (!apply_cuts(reader))
            return tally_fail_memory(error);
        TALLY_TRY(next_record(reader, &record, error));
        tally_status status = record.type == TALLY_RECORD_LOAD
                                  ? note_parent(reader, record.payload, error)
                                  : TALLY_OK;
        if (status == TALLY_OK)
            status = tally_replay_record(&reader->replay, &record, entry, error);
        if (status != TALLY_OK) {
            put_back(reader, &record);
            return status;
        }
        if (entry->kind == TALLY_ENTRY_ROW)
            sift_row(reader, &record, entry);
        else if (entry->kind == TALLY_ENTRY_EVENT && strcmp(entry->event.kind, "resume") == 0)
            reader->resumed_step = entry->event.step;
        if (reader->listing.count || (record.type == TALLY_RECORD_LIST && reader->listed_kinds))
            TALLY_TRY(follow_list(reader, &record, entry, error));
    } while (entry->kind == TALLY_ENTRY_NONE && record.type != TALLY_RECORD_NONE);
    return TALLY_OK;
}

void tally_log_reader_list(tally_log_reader *reader, unsigned kinds) {
    reader->listed_kinds = kinds;
}

tally_status tally_log_reader_fetch(const tally_log_reader *reader, const tally_attachment *listed,
                                    tally_attachments *fetched, tally_error *error) {
    return tally_fetch_attached(reader->scanner.fd, reader->path, listed, fetched, error);
}

uint64_t tally_log_reader_position(const tally_log_reader *reader) {
    if (reader->listing.count) /* Their row is still being written. */
        return reader->listing.offset;
    return reader->at_start ? 0 : reader->scanner.position;
}

bool tally_log_reader_seek(tally_log_reader *reader, uint64_t position) {
    if (position > reader->replay.end)
        return false;
    reader->listing.count = 0;
    reader->at_start = position < TALLY_HEADER_BYTES;
    tally_scanner_seek(&reader->scanner, reader->at_start ? TALLY_HEADER_BYTES : position);
    return true;
}

void tally_log_reader_follow(tally_log_reader *reader) { reader->flags |= TALLY_READ_FOLLOW; }

/* A new file may well get the number of one that was just removed, so the header is asked too. */
bool tally_log_reader_is_current(tally_log_reader *reader) {
    struct stat now;
    if (stat(reader->path, &now) != 0 || now.st_ino != reader->file.st_ino ||
        (uint64_t)now.st_size < reader->replay.end)
        return false;
    if (now.st_ctim.tv_sec == reader->file.st_ctim.tv_sec &&
        now.st_ctim.tv_nsec == reader->file.st_ctim.tv_nsec)
        return true;
    uint8_t header[TALLY_HEADER_BYTES];
    tally_identity identity = {0};
    if (reader->replay.end &&
        tally_read_at(reader->scanner.fd, header, sizeof header, 0) == sizeof header &&
        tally_get_header(header, sizeof header, &identity) &&
        (strcmp(identity.run_id, tally_log_reader_run_id(reader)) != 0 ||
         identity.start_time != tally_log_reader_start_time(reader)))
        return false;
    reader->file = now;
    return true;
}

void tally_log_reader_rest(tally_log_reader *reader) {
    if (reader->scanner.fd >= 0)
        close(reader->scanner.fd);
    reader->scanner.fd = -1;
    tally_scanner_free(&reader->scanner);
    free(reader->replay.points.items);
    free(reader->last_points.items);
    reader->replay.points = reader->last_points = (tally_point_array){0};
}

tally_status tally_log_reader_wake(tally_log_reader *reader, tally_error *error) {
    tally_log_reader_rest(reader);
    reader->scanner.fd = tally_open_file(reader->path, O_RDONLY | O_NONBLOCK);
    return reader->scanner.fd < 0
               ? tally_fail_errno(error, errno, "cannot open \"%s\"", reader->path)
               : TALLY_OK;
}

tally_status tally_log_reader_confine(const tally_log_reader *reader, const char *root,
                                      tally_error *error) {
    return tally_check_within(reader->scanner.fd, reader->path, root, error);
}

uint64_t tally_log_reader_file_size(const tally_log_reader *reader) {
    struct stat file;
    return fstat(reader->scanner.fd, &file) == 0 ? (uint64_t)file.st_size : UINT64_MAX;
}

uint64_t tally_log_reader_size(const tally_log_reader *reader) { return reader->replay.end; }

uint64_t tally_log_reader_torn_bytes(const tally_log_reader *reader) { return reader->torn_bytes; }

const char *tally_log_reader_run_id(const tally_log_reader *reader) {
    return reader->replay.digest.identity.run_id;
}

double tally_log_reader_start_time(const tally_log_reader *reader) {
    return reader->replay.digest.identity.start_time;
}

const tally_config *tally_log_reader_config(const tally_log_reader *reader) {
    return &reader->replay.digest.config;
}

int64_t tally_log_reader_last_cut(const tally_log_reader *reader) {
    return tally_cuts_last(&reader->replay.digest.cuts);
}

bool tally_log_reader_has_writer(const tally_log_reader *reader) {
    return tally_lock_has_writer(reader->scanner.fd);
}

/* The lock is asked about on both sides of reading the tail, so that a run which opens or closes
 * just then is not taken for a killed one. */
static tally_run_state find_state(const tally_log_reader *reader) {
    const tally_digest *digest = &reader->replay.digest;
    if (!digest->ended)
        return reader->had_writer || tally_log_reader_has_writer(reader) ? TALLY_STATE_RUNNING
                                                                         : TALLY_STATE_KILLED;
    return tally_state_after(digest->outcome);
}

tally_status tally_log_reader_summary(tally_log_reader *reader, tally_log_summary *summary,
                                      tally_error *error) {
    tally_replay *replay = &reader->replay;
    const tally_digest *digest = &replay->digest;
    if (digest->stale) /* What follows each cut is torn or damaged. */
        TALLY_TRY(tally_replay_recount(replay, reader->scanner.fd, reader->path, error));
    if (!tally_series_last_points(&digest->series, 0, &reader->last_points))
        return tally_fail_memory(error);
    *summary = (tally_log_summary){.state = find_state(reader),
                                   .rows = digest->live.count,
                                   .last_step = digest->live.last_step,
                                   .last_epoch = digest->live.last_epoch,
                                   .last_time = digest->last_time,
                                   .count = reader->last_points.count,
                                   .points = reader->last_points.items};
    return TALLY_OK;
}
