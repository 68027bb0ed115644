#include "view/board/spool.h"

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

void tally_spool_init(tally_spool *spool, size_t budget) {
    *spool = (tally_spool){PTHREAD_MUTEX_INITIALIZER, budget, 0, -1, 0};
}

void tally_spool_free(tally_spool *spool) {
    if (spool->fd >= 0)
        close(spool->fd);
}

/* Not /tmp, which is often in memory. */
static int open_nameless(void) {
    const char *folder = getenv("TMPDIR");
    return tally_open_nameless(folder && *folder ? folder : "/var/tmp");
}

/* False if the item is to stay in memory. One below a block always does. */
static bool take_room_in_file(tally_spool *spool, tally_spooled *item) {
    TALLY_HOLD(&spool->lock);
    if (spool->held + item->size <= spool->budget || item->size < BLOCK_BYTES)
        return false;
    if (spool->fd < 0)
        spool->fd = open_nameless();
    item->offset = spool->end;
    spool->end += room_for(item->size);
    return spool->fd >= 0;
}

/* One call for all pages costs far less than a fault for each. */
static void map_pages(uint8_t *bytes, size_t size) {
    enum { POPULATE_WRITE = 23 }; /* Of Linux 5.14, so older headers lack it. */
    size_t skipped = -(uintptr_t)bytes % BLOCK_BYTES;
    if (size >= skipped + (size_t)16 * BLOCK_BYTES)
        madvise(bytes + skipped, size - skipped, POPULATE_WRITE);
}

bool tally_spool_put(tally_spool *spool, const tally_buffer *bytes, tally_spooled *item) {
    *item = (tally_spooled){.size = bytes->length};
    if (take_room_in_file(spool, item) &&
        tally_write_at(spool->fd, bytes->data, item->size, item->offset) == item->size)
        return true;
    item->bytes = malloc(item->size);
    if (!item->bytes)
        return false;
    map_pages(item->bytes, item->size);
    memcpy(item->bytes, bytes->data, item->size);
    TALLY_HOLD(&spool->lock);
    spool->held += item->size;
    return true;
}

void tally_spool_drop(tally_spool *spool, const tally_spooled *item) {
    if (!item->bytes) {
        fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)item->offset,
                  (off_t)room_for(item->size));
        return;
    }
    free(item->bytes);
    TALLY_HOLD(&spool->lock);
    spool->held -= item->size;
}

tally_status tally_spool_read(const tally_spool *spool, const tally_spooled *item, size_t offset,
                              void *bytes, size_t count, tally_error *error) {
    if (item->bytes)
        memcpy(bytes, item->bytes + offset, count);
    else if (tally_read_at(spool->fd, bytes, count, item->offset + offset) != (int64_t)count)
        return tally_fail_errno(error, errno, "cannot read the points in the temporary file");
    return TALLY_OK;
}
