/* Attachments as frames and states hold them, whose contents a run log has too; and image files. */
#include "exchange/media.h"
#include "formats/images.h"
#include "fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tally_describe_image(&(tally_image){.data = data, .length = size});

    TALLY_SCOPED(tally_buffer_free) tally_buffer given = {0}, again = {0};
    TALLY_SCOPED(tally_attachments_free) tally_attachments row = {0};
    tally_put_varint(&given, 0);
    tally_put_sized(&given, data, size);
    require(tally_media_finalise(&given, &row));
    for (size_t i = 0; i < row.count; i++)
        tally_put_attachment(&again, &row.items[i]);
    require(tally_check_attachments(tally_cursor_of(&again)) == TALLY_OK);
    return 0;
}
