/* Writing run logs whose every value follows from its row's step, and reading them back. */
#ifndef TESTS_SUPPORT_RUNLOG_H
#define TESTS_SUPPORT_RUNLOG_H

#include "base/buffer.h"
#include "runlog/reader.h"
#include "runlog/writer.h"
#include "support/testing.h"

typedef struct open_log {
    tally_writer *writer;
    tally_warnings *warnings;
    tally_writer_start start;
    int64_t sequence; /* The next. */
    int warning_count;
    char last_warning[2048];
} open_log;

open_log open_sample_log(const char *dir);
/* Appends the sample row of `step`, and gives its sequence number. */
int64_t append_sample_row(open_log *log, int64_t step);
void end_sample_log(open_log *log, tally_outcome outcome);
/* Without an end, as a crash would. */
void drop_sample_log(open_log *log);
/* How many there have been, with the last in `last_warning`. */
int count_log_warnings(open_log *log);

/* Fails unless this is the whole sample row of its step. */
void assert_sample_row(const tally_row *row);

enum { MAX_READ_ROWS = 4096 };

typedef struct log_content {
    size_t entries[TALLY_ENTRY_DAMAGE + 1]; /* By kind. */
    int64_t steps[MAX_READ_ROWS];
    int64_t sequences[MAX_READ_ROWS];
    uint64_t row_starts[MAX_READ_ROWS];
    uint64_t row_ends[MAX_READ_ROWS];
} log_content;

/* Reads up to the end, and checks that each row is a sample row. */
void read_sample_entries(tally_log_reader *reader, log_content *content);
void read_sample_log(const char *dir, log_content *content);

tally_buffer load_log_bytes(const char *dir);
void store_log_bytes(const char *dir, const void *bytes, size_t count);

#endif
