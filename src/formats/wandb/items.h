/* The items of a row of history or of system figures, taken apart into leaves. */
#ifndef TALLY_FORMATS_WANDB_ITEMS_H
#define TALLY_FORMATS_WANDB_ITEMS_H

#include "formats/json_scanner.h"

/* It parts the levels of a key. A slash cannot: "a/mean" is no part of the histogram "a". */
#define TALLY_WANDB_LEVEL "\x1F"

typedef enum tally_wandb_form {
    TALLY_WANDB_NUMBER,
    TALLY_WANDB_LIST, /* Its text is JSON. */
    TALLY_WANDB_TEXT,
    TALLY_WANDB_HISTOGRAM,
    TALLY_WANDB_MEDIA /* Any other object with a "_type", such as an image. */
} tally_wandb_form;

typedef struct tally_wandb_leaf {
    uint32_t key;
    tally_wandb_form form;
    bool is_part; /* Of a histogram or of media, as "bins" and "width" are. */
    union {
        tally_value number;
        tally_text text; /* It lives as long as the record. */
    };
} tally_wandb_leaf;

/* All zeros is empty. */
typedef struct tally_wandb_items {
    tally_names keys; /* They keep their numbers. */
    tally_wandb_leaf *leaves;
    size_t count, capacity;
    bool is_malformed; /* An item was left out for it. */

    tally_buffer path; /* The key of the value that is being taken. */
    tally_json_scanner scanner;
    bool has_types;
    uint32_t typed_rows;
    tally_numbers typed_in; /* By key: the last of those rows in which it had a "_type". */
} tally_wandb_items;

void tally_wandb_items_free(tally_wandb_items *items);

/* Replaces the leaves with those of the message's fields `item_field`, and puts `prefix` before
 * their keys. A null gives none. */
tally_status tally_wandb_read_items(tally_wandb_items *items, tally_cursor message,
                                    uint64_t item_field, const char *prefix, tally_error *error);

/* Appends a key, with `mark` between its levels. */
void tally_wandb_put_key(tally_buffer *out, const char *key, char mark);

#endif
