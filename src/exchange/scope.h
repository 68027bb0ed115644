/* A scope: metrics whose windows close together, with names, totals and derived series of their
 * own. A run has one. An adapter has several, such as one for training and one for evaluation. */
#ifndef TALLY_EXCHANGE_SCOPE_H
#define TALLY_EXCHANGE_SCOPE_H

#include "exchange/catalog.h"
#include "exchange/derivations.h"
#include "exchange/outbox.h"

typedef struct tally_scope {
    tally_table table;     /* What this rank logs. */
    tally_outbox outbox;   /* What it has yet to send. */
    tally_catalog catalog; /* What all ranks log, with the results. */
    tally_derivations derivations;
    tally_names told;      /* The metrics whose first non-finite value has been told. */
    tally_seconds started; /* When the rates' windows opened, on the steady clock. */
} tally_scope;

/* The scope must not move afterwards. */
void tally_scope_init(tally_scope *scope);
void tally_scope_free(tally_scope *scope);

/* As tally_define. `label` is kept for a name that is new, and may be NULL. */
tally_status tally_scope_define(tally_scope *scope, const char *name,
                                const tally_metric_options *options, const char *label,
                                tally_metric **metric, tally_error *error);

/* Whether the name may be logged with these settled options, `prog_bar` aside. */
tally_status tally_scope_check(tally_scope *scope, const char *name,
                               const tally_metric_options *options, tally_error *error);

/* As tally_derive. */
tally_status tally_scope_derive(tally_scope *scope, const char *name, tally_derivation function,
                                void *context, const char *const *sources, size_t count,
                                tally_error *error);

/* Empties the open windows, and starts the rates' clocks anew. */
void tally_scope_clear(tally_scope *scope);
void tally_scope_clear_totals(tally_scope *scope);

/* Notes that a non-finite value of the name is being told. False if one has been before. */
bool tally_scope_tell_once(tally_scope *scope, const char *name);
/* Each metric's next non-finite value is sighted, though it is not told as its first. */
void tally_scope_watch_again(tally_scope *scope);
/* For a job that has gone back: each metric's next non-finite value is its first. */
void tally_scope_tell_anew(tally_scope *scope);

#endif
