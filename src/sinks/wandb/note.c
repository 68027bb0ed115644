#include "sinks/wandb/note.h"

#include <inttypes.h>
#include <stdio.h>

void tally_wandb_take_field(const char **at, char *field, size_t size) {
    size_t length = strcspn(*at, "\t\n");
    snprintf(field, size, "%.*s", (int)(length < size ? length : size), *at);
    *at += length + ((*at)[length] != '\0');
}

void tally_wandb_take_address(const char **at, tally_wandb_address *address) {
    tally_wandb_take_field(at, address->id, sizeof address->id);
    tally_wandb_take_field(at, address->entity, sizeof address->entity);
    tally_wandb_take_field(at, address->project, sizeof address->project);
}

void tally_wandb_note_read(tally_wandb_note *note, const char *text) {
    char field[24];
    tally_wandb_take_field(&text, field, sizeof field);
    note->owner = (tally_wandb_owner)*field;
    tally_wandb_take_field(&text, field, sizeof field);
    note->exit_code = (int)strtol(field, NULL, 10);
    tally_wandb_take_field(&text, field, sizeof field);
    note->config_checksum = (uint32_t)strtoul(field, NULL, 10);
    tally_wandb_take_address(&text, &note->address);
    tally_wandb_take_field(&text, note->named_project, sizeof note->named_project);
    tally_wandb_take_field(&text, note->unconfirmed, sizeof note->unconfirmed);
}

const char *tally_wandb_note_write(const tally_wandb_note *note, tally_buffer *out) {
    tally_buffer_clear(out);
    tally_put_format(out, "%c\t%d\t%" PRIu32 "\t%s\t%s\t%s\t%s\t%s", (char)note->owner,
                     note->exit_code, note->config_checksum, note->address.id, note->address.entity,
                     note->address.project, note->named_project, note->unconfirmed);
    return tally_buffer_text(out);
}
