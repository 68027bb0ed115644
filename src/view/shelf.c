#include "view/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"

/* Items start on whole blocks, so that the file system can take back the room of each. */
enum { BLOCK_BYTES = 4096 };

static uint64_t room_for(size_t size) {
    return ((uint64_t)size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

void tally_shelf_init(tally_shelf *shelf, size_t budget) {
    *shelf = (tally_shelf){PTHREAD_MUTEX_INITIALIZER, budget, 0, -1, 0};
}

void tally_shelf_free(tally_shelf *shelf) {
    if (shelf->fd >= 0)
        close(shelf->fd);
}

/* Not /tmp, which is often in memory. */
static int open_nameless(void) {
    const char *folder = getenv("TMPDIR");
    return tally_open_nameless(folder && *folder ? folder : "/var/tmp");
}

/* False if the item is to stay in memory. One below a block always does. */
static bool take_room_in_file(tally_shelf *shelf, tally_shelved *item) {
    TALLY_HOLD(&shelf->lock);
    if (shelf->held + item->size <= shelf->budget || item->size < BLOCK_BYTES)
        return false;
    if (shelf->fd < 0)
        shelf->fd = open_nameless();
    item->offset = shelf->end;
    shelf->end += room_for(item->size);
    return shelf->fd >= 0;
}

/* One call for all pages costs far less than a fault for each. */
static void map_pages(uint8_t *bytes, size_t size) {
    enum { POPULATE_WRITE = 23 }; /* Of Linux 5.14, so older headers lack it. */
    size_t skipped = -(uintptr_t)bytes % BLOCK_BYTES;
    if (size >= skipped + (size_t)16 * BLOCK_BYTES)
        madvise(bytes + skipped, size - skipped, POPULATE_WRITE);
}

bool tally_shelve(tally_shelf *shelf, const tally_buffer *bytes, tally_shelved *item) {
    *item = (tally_shelved){.size = bytes->length};
    if (take_room_in_file(shelf, item) &&
        tally_write_at(shelf->fd, bytes->data, item->size, item->offset) == item->size)
        return true;
    item->bytes = malloc(item->size);
    if (!item->bytes)
        return false;
    map_pages(item->bytes, item->size);
    memcpy(item->bytes, bytes->data, item->size);
    TALLY_HOLD(&shelf->lock);
    shelf->held += item->size;
    return true;
}

void tally_unshelve(tally_shelf *shelf, const tally_shelved *item) {
    if (!item->bytes) {
        fallocate(shelf->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)item->offset,
                  (off_t)room_for(item->size));
        return;
    }
    free(item->bytes);
    TALLY_HOLD(&shelf->lock);
    shelf->held -= item->size;
}

tally_status tally_shelf_read(const tally_shelf *shelf, const tally_shelved *item, size_t offset,
                              void *bytes, size_t count, tally_error *error) {
    if (item->bytes)
        memcpy(bytes, item->bytes + offset, count);
    else if (tally_read_at(shelf->fd, bytes, count, item->offset + offset) != (int64_t)count)
        return tally_fail_errno(error, errno, "cannot read the points in the temporary file");
    return TALLY_OK;
}
