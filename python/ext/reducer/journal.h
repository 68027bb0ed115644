/* Calls that the core cannot be given yet: a value is still on its device, or another thread is in
 * the middle of an exchange. Once one call waits here, all later ones queue behind it, so the core
 * sees them in the order that they were made. */
#ifndef EXT_REDUCER_JOURNAL_H
#define EXT_REDUCER_JOURNAL_H

#include "base/buffer.h"
#include "reducer/batch.h"

struct ext_reducer;
struct ext_scope;
struct tally_media;

/* All zeros is empty. Any thread may append; only the one with the turn removes. */
typedef struct ext_journal {
    struct journal_entry *entries;
    size_t count, capacity;
    size_t on_device;   /* Entries with a snapshot. */
    size_t bytes;       /* An estimate of what the entries hold, on the host and on devices. */
    size_t media_bytes; /* What text, tables and images take, in the entries after `fetching`. */
    int64_t commits;    /* Commits among the entries. */
    int64_t next_step;  /* What run.step is, while there are any. */
    size_t fetching; /* The first so many entries end with the latest commit that closes a batch. */
    bool holds;      /* Every call waits here, so that a saved state can leave the latest out. */
    size_t unheld;   /* If so, the entries from before those. */
} ext_journal;

enum { EXT_MAX_JOURNAL_BYTES = 64 << 20 };

/* Among the bits of ext_replay: what a journal holds stays there. */
enum { EXT_BUT_HELD = 1 << 30 };

static inline bool ext_journal_is_full(const ext_journal *journal) {
    return journal->bytes > EXT_MAX_JOURNAL_BYTES;
}

/* These three run no Python, and return 0 or -1. This one adds references to the snapshots. */
int ext_journal_value(ext_journal *journal, struct ext_metric *metric, ext_operand value,
                      ext_operand weight);

/* Leaves `batch` fit only to be freed. */
int ext_journal_batch(ext_journal *journal, ext_batch *batch);

/* Takes over the bytes of `packed`, unless it fails. */
int ext_journal_media(ext_journal *journal, struct tally_media *media, tally_buffer *packed);

/* A commit that would not exchange, or any under a lag. `step` may be NULL. */
int ext_journal_commit(ext_journal *journal, tally_run *run, const int64_t *step);

/* With the turn, for a run with a lag: the last entry is a commit that closes a batch, so the
 * batch's values start on their way to the host. Only an interrupt gives -1. */
int ext_journal_close_batch(ext_journal *journal);

/* With the turn: gives the core each batch that has `lag` commits after it, which may wait for its
 * device, and with `early` also those that are ready. Only an interrupt gives -1. */
int ext_replay_batches(struct ext_reducer *reducer, int64_t lag, bool early);

/* With the turn: waits for the devices, and gives the core the entries that were there at the call,
 * in each scope that has a bit in `scopes`. What cannot be read is left out with a warning. Only an
 * interrupt, such as Ctrl-C, gives -1, and then nothing has changed. */
int ext_replay(struct ext_reducer *reducer, unsigned scopes);

/* The same for all scopes, but leaves out whatever is on a device. Returns how many entries that
 * was. */
size_t ext_replay_host_only(struct ext_reducer *reducer);

/* With the turn: forgets the values of the metrics that are `is_dropped`. */
void ext_journal_drop(ext_journal *journal);

void ext_journal_free(ext_journal *journal);

#endif
