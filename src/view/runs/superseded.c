#include "view/runs/superseded.h"

#include "history/reader.h"

void tally_include_superseded(tally_reader *reader) { tally_reader_give_superseded(reader); }

bool tally_was_superseded(const tally_reader *reader) { return tally_reader_is_superseded(reader); }
