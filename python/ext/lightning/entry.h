/* _Entry: what one hook logs under one name, as far as _Log writes it. */
#ifndef EXT_LIGHTNING_ENTRY_H
#define EXT_LIGHTNING_ENTRY_H

#include "reducer/log.h"

#include <structmember.h>

/* The parameters of LightningModule.log, in order. */
enum {
    EXT_LOG_NAME = 0,
    EXT_LOG_VALUE = 1,
    EXT_LOG_FIRST_OPTION = 2,
    EXT_LOG_BATCH_SIZE = 11,
    EXT_LOG_PARAMETERS = 14
};

/* steptally.lightning._entries builds on it. */
typedef struct ext_entry {
    PyObject_HEAD
    ext_reducer *reducer;
    ext_metric *step;         /* What takes the latest value to the other ranks, or NULL. */
    ext_metric *epoch, *span; /* These take every value. Either may be NULL. */
    ext_operand latest;
    long long count; /* Of the values since the last reset. */
    char is_plain;   /* _Log may add values by itself. */
    char needs_batch_size;
    char is_default_wide; /* torch's default dtype was float64. */
    char is_wide;         /* The latest value is shown as float64, */
    char was_wide;        /* and some value since the last reset was. */
    char is_number;       /* The latest value was no tensor. */

    /* The latest call that Lightning has checked. NULL stands for an option left out. */
    PyObject *hook;
    PyObject *options[EXT_LOG_PARAMETERS];
} ext_entry;

extern PyTypeObject ext_entry_type;

/* Borrows the snapshots. Returns 0 or -1. */
int ext_entry_add(ext_entry *entry, ext_operand value, ext_operand weight);

#endif
