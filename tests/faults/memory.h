/* Memory that runs out. The linker wraps the C library's allocating calls, for programs named
 * test_no_memory_*. Leaks are left to LeakSanitizer. */
#ifndef TESTS_FAULTS_MEMORY_H
#define TESTS_FAULTS_MEMORY_H

#include "steptally/read.h"

/* Only one thread's allocations are counted at a time, so that their order is fixed. */
enum { LIBRARY_THREADS = -1, NO_THREAD = -2 };

/* Says that this thread is a rank, or with NO_THREAD that its allocations are spared. */
void act_as(int rank);
/* For all threads, and the rest of the trial. */
void end_shortage(void);

/* What a trial found, as lines of text, and whether it was told of a failure. */
typedef struct outcome {
    char text[1 << 16];
    size_t length;
    _Atomic int complaints; /* Errors and warnings. */
} outcome;

/* Starts a line that no trial may find, not even the first. */
#define WRONG "wrong: "

void note_text(outcome *found, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A line for the row, without its wall time. */
void note_row(outcome *found, const tally_row *row);
/* A line for each row at `path`, if it can be opened. */
void note_rows_at(outcome *found, const char *path);
/* Whether the call succeeded. If not, that is a complaint, and it must have said why. */
bool went_well(outcome *found, tally_status status, const tally_error *error);
/* A hook whose context is an outcome. It skips the warnings of a resume and of an infinity. */
void count_warning(void *found, const char *message);

/* `dir` is an empty folder. The trial starts as NO_THREAD. */
typedef void trial_function(const char *dir, const void *argument, outcome *found);

typedef enum shortage { JUST_ONCE, FOR_GOOD } shortage;

/* Runs the trial with enough memory, then failing the first allocation of `rank`, the second, and
 * so on. It must find no line that it did not find at first, must find them all unless it had
 * a complaint, and must leave no file open. */
void fail_each_allocation(trial_function *trial, const void *argument, int rank, shortage how);

#endif
