#include "runs/loading.h"

#include "runs/source.h"

tally_board *start_board(tally_choice choice) {
    enum { BYTES_IN_MEMORY = 32 << 20 };
    tally_board *board;
    tally_error error;
    require_ok(tally_board_new(choice, &board, &error), &error);
    board->shared.spool.budget = BYTES_IN_MEMORY;
    board->shared.progress = show_reading;
    return board;
}

void tell_loaded_notes(const tally_loaded_run *run) {
    const char *notes = (const char *)run->notes.data;
    for (size_t at = 0; at < run->notes.length; at += strlen(notes + at) + 1)
        notify("%s", notes + at);
}
