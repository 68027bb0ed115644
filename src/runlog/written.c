#include "runlog/written.h"

tally_status tally_written_next(tally_written *log, tally_record *record, tally_error *error) {
    if (log->position < log->file.end) {
        if (log->file.position != log->position)
            tally_scanner_seek(&log->file, log->position);
        TALLY_TRY(tally_scanner_next(&log->file, record, error));
        log->position = record->type == TALLY_RECORD_NONE ? log->file.end : log->file.position;
        if (record->type != TALLY_RECORD_NONE)
            return TALLY_OK;
    }
    uint64_t at = log->position;
    if (!log->chunk || at < log->chunk->offset)
        log->chunk = log->backlog;
    while (log->chunk && log->chunk->next && at >= log->chunk->next->offset)
        log->chunk = log->chunk->next;
    if (log->chunk && at < log->gathered_offset)
        *record = tally_record_at(log->chunk->bytes + (at - log->chunk->offset), at);
    else if (at - log->gathered_offset < log->gathered->length)
        *record = tally_record_at(log->gathered->data + (at - log->gathered_offset), at);
    else
        *record = (tally_record){.type = TALLY_RECORD_NONE, .offset = at};
    log->position += record->size;
    return TALLY_OK;
}
