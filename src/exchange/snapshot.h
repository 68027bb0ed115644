/* A snapshot: what one rank alone knows, as a saved state holds it. That is its open windows, its
 * uncommitted media and
 * the totals that stay on it. Rates are left out, so that one never spans a restart.
 * docs/format.md gives the layout. */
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
