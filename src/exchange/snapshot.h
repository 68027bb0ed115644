/* A snapshot: what one rank alone knows, as a saved state holds it. That is its open windows, its
 * uncommitted media and the totals that stay on it. Rates are left out, so that one never spans a
 * restart.
 *
 * In the terms of docs/format.md it is a series of entries, each of which starts with a u8:
 *
 * - 0 is a total: its series' name as text, then a window of the reducer sum.
 * - 4 starts the next scope, in the state of Lightning's engine, which has several.
 * - 8 is uncommitted media: a varint length, which is 0 if they were too large to save, and for
 *   each a text name with a NUL at its end, the kind and rank as in runlog/attached.h, a u32
 *   length, and the content.
 * - Otherwise a metric follows, then its step window if bit 0 is set, and its epoch window if
 *   bit 1 is. The epoch window does not yet include the step window.
 *
 * A metric is:
 *
 *   text     its name
 *   varint   its reducers, as the bits of tally_reducer. Its windows leave the rate out
 *   u8       `across`, as one such bit, a number of tally_across, or 0
 *   u8       bits 0 to 4: on_step, on_epoch, sync_dist, logger, and whether series are named after
 *            their reducers. Bits 5 and 6: nonfinite, as 0 keep, 1 skip, 2 raise. Bit 7: a label
 *            follows
 *   f64      for a norm only: its order
 *   text     with quantiles only: their names in rising order, with commas between and a NUL at
 *            the end
 *   text     the label, with a NUL at its end: what the engine knows of a self.log call. A run has
 *            none
 *
 * reduce/encoding.c specifies a window's bytes, and reduce/keys.h the keys under which a window
 * with quantiles or a histogram counts its values. tests/golden/state-distributions.json has
 * both, a spread and media. */
#ifndef TALLY_EXCHANGE_SNAPSHOT_H
#define TALLY_EXCHANGE_SNAPSHOT_H

#include "exchange/scope.h"

/* Unless `local`, it writes the totals that all ranks share instead, in the same layout. */
void tally_put_snapshot(tally_buffer *out, const tally_scope *scopes, unsigned count, bool local);

typedef struct tally_restoring {
    tally_scope *scopes;
    unsigned scope_count;
    bool apply;       /* false only checks that it could be done. */
    bool local;       /* Whether the totals in the snapshot are one rank's own. */
    bool same_ranks;  /* Otherwise what only makes sense for one rank is dropped. */
    bool dropped;     /* Set if something was. */
    bool lacks_media; /* Set if this rank's were too large to be saved. */
} tally_restoring;

/* Adds a snapshot to the scopes, as that of a higher rank than those before it. Nonsense, and
 * options that go against theirs, are TALLY_INVALID. */
tally_status tally_restore_snapshot(tally_restoring *restoring, tally_cursor in,
                                    tally_error *error);

/* Finds or makes a metric of a saved state. With a NULL `metric`, only checks that it could. */
tally_status tally_restore_metric(tally_scope *scope, const tally_declaration *declared,
                                  tally_metric **metric, tally_error *error);

tally_status tally_fail_state(tally_error *error);

#endif
