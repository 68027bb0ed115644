/* What the W&B sink saves with its position: which W&B run it feeds, and what that has. */
#ifndef TALLY_SINKS_WANDB_NOTE_H
#define TALLY_SINKS_WANDB_NOTE_H

#include "base/buffer.h"

enum { TALLY_WANDB_NAME_SIZE = 513, TALLY_WANDB_PATH_SIZE = 4096, TALLY_WANDB_NOT_ENDED = -1 };

typedef enum tally_wandb_owner {
    TALLY_WANDB_OURS = 'o',
    TALLY_WANDB_PROGRAMS = 'p',
    TALLY_WANDB_APART = 'a' /* Ours, and it stays so even if the program has a W&B run. */
} tally_wandb_owner;

/* An empty entity or project is the SDK's to choose. */
typedef struct tally_wandb_address {
    char id[TALLY_WANDB_NAME_SIZE], entity[TALLY_WANDB_NAME_SIZE], project[TALLY_WANDB_NAME_SIZE];
} tally_wandb_address;

typedef struct tally_wandb_note {
    tally_wandb_owner owner;
    int exit_code;            /* That W&B was last given, or TALLY_WANDB_NOT_ENDED. */
    uint32_t config_checksum; /* Of the config that it has. */
    tally_wandb_address address;
    char named_project[TALLY_WANDB_NAME_SIZE]; /* In the sink's name. A sweep overrules it. */
    /* The SDK's folder for the last rows, unless it has confirmed that they are uploaded. */
    char unconfirmed[TALLY_WANDB_PATH_SIZE];
} tally_wandb_note;

/* Fields that tabs keep apart, as in a note and in a reply. This copies the one at `*at`, cut to
 * fit, and moves on. */
void tally_wandb_take_field(const char **at, char *field, size_t size);
void tally_wandb_take_address(const char **at, tally_wandb_address *address);

void tally_wandb_note_read(tally_wandb_note *note, const char *text);
/* The text lives in `out`. NULL if memory is short. */
const char *tally_wandb_note_write(const tally_wandb_note *note, tally_buffer *out);

#endif
