#include "exchange/gather.h"

#include <stdlib.h>

#include "base/crc32c.h"
#include "base/limits.h"
#include "base/structs.h"

/* Every block starts with this, followed by the body and the tail as far as they fit. The first
 * block's size, the magic and the version must never move, so that releases can refuse each other.
 */
typedef struct header {
    uint16_t magic;
    uint8_t version;
    uint8_t call;
    uint32_t body_length;
    uint32_t tail_length;
    uint32_t body_crc;
    uint32_t tail_crc;
    uint32_t crc; /* Of the fields above. */
} header;

enum { MAGIC = 0x7954, VERSION = 2, FIRST_BLOCK_SIZE = 256, KEPT_BUFFER_SIZE = 1 << 20 };

/* Body lengths by which a rank that has no frame to send fails all ranks at once. */
#define TOO_LARGE UINT32_MAX
#define OUT_OF_MEMORY (UINT32_MAX - 1)

tally_status tally_gather_init(tally_gather *gather, const tally_transport *transport,
                               tally_error *error) {
    *gather = (tally_gather){
        .transport = {.size = sizeof *transport, .name = "serial", .world_size = 1},
        .block_size = FIRST_BLOCK_SIZE,
    };
    if (transport) {
        if (!TALLY_IS_SIZED(transport))
            return tally_fail(error, TALLY_INVALID, "set the transport's size to its sizeof");
        TALLY_COPY_FIELDS(&gather->transport, transport);
        if (!transport->name || !transport->all_gather || transport->rank < 0 ||
            transport->rank >= transport->world_size) {
            tally_gather_disconnect(gather);
            return tally_fail(error, TALLY_INVALID,
                              "a transport needs a name, an all_gather, and a rank below its world "
                              "size; this one has rank %d of %d",
                              transport->rank, transport->world_size);
        }
    }
    gather->frames = calloc((size_t)gather->transport.world_size, sizeof *gather->frames);
    if (!gather->frames) {
        tally_gather_disconnect(gather);
        return tally_fail_memory(error);
    }
    return TALLY_OK;
}

void tally_gather_disconnect(tally_gather *gather) {
    tally_transport *transport = &gather->transport;
    void (*release)(void *) = transport->release;
    transport->release = NULL;
    transport->all_gather = NULL;
    transport->name = "";
    if (release)
        release(transport->self);
}

void tally_gather_free(tally_gather *gather) {
    free(gather->frames);
    gather->frames = NULL;
    tally_buffer_free(&gather->sent);
    tally_buffer_free(&gather->blocks);
    tally_buffer_free(&gather->overflow);
    tally_buffer_free(&gather->joined);
}

/* Rounds up to one of four sizes an octave, because JAX and XLA compile anew for each size. */
static size_t round_size(size_t size) {
    if (size <= FIRST_BLOCK_SIZE)
        return FIRST_BLOCK_SIZE;
    size_t grain = (size_t)1 << (61 - __builtin_clzll(size));
    return (size + grain - 1) & ~(grain - 1);
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

/* Empties a buffer and makes room. What one large frame needed is given back. */
static bool prepare(tally_buffer *buffer, size_t size) {
    if (buffer->capacity > KEPT_BUFFER_SIZE && buffer->capacity / 4 > size)
        tally_buffer_free(buffer);
    tally_buffer_clear(buffer);
    return tally_buffer_reserve(buffer, size);
}

static header header_of(const tally_frame *frame) {
    header head = {.magic = MAGIC, .version = VERSION, .call = (uint8_t)frame->call};
    size_t body = tally_cursor_left(&frame->body);
    size_t tail = tally_cursor_left(&frame->tail);
    if (frame->body.failed || frame->tail.failed) {
        head.body_length = OUT_OF_MEMORY;
    } else if (body + tail > TALLY_MAX_FRAME_BYTES) {
        head.body_length = TOO_LARGE;
    } else {
        head.body_length = (uint32_t)body;
        head.tail_length = (uint32_t)tail;
        head.body_crc = tally_crc32c(0, frame->body.at, body);
        head.tail_crc = tail ? tally_crc32c(0, frame->tail.at, tail) : 0;
    }
    head.crc = tally_crc32c(0, &head, offsetof(header, crc));
    return head;
}

/* Puts `count` bytes of the body and tail from `offset` on, and zeros past their end. */
static void put_slice(tally_buffer *out, const tally_frame *frame, size_t offset, size_t count) {
    const tally_cursor *parts[] = {&frame->body, &frame->tail};
    for (size_t i = 0; i < 2; i++) {
        size_t length = tally_cursor_left(parts[i]);
        size_t skipped = smaller(offset, length);
        size_t taken = smaller(count, length - skipped);
        if (taken)
            tally_put_bytes(out, parts[i]->at + skipped, taken);
        offset -= skipped;
        count -= taken;
    }
    memset(out->data + out->length, 0, count);
    out->length += count;
}

static tally_status all_gather(tally_gather *gather, tally_buffer *into, tally_error *error) {
    const tally_transport *transport = &gather->transport;
    size_t size = gather->sent.length;
    if (!prepare(into, size * (size_t)transport->world_size))
        return tally_fail_memory(error);
    tally_error unused;
    return transport->all_gather(transport->self, gather->sent.data, size, into->data,
                                 error ? error : &unused);
}

static header header_at(const tally_gather *gather, int rank) {
    header head;
    memcpy(&head, gather->blocks.data + (size_t)rank * gather->block_size, sizeof head);
    return head;
}

tally_status tally_fail_frame(tally_error *error, int rank) {
    return tally_fail(error, TALLY_SYNC,
                      "the frame from rank %d is damaged; check that nothing else uses the run's "
                      "group, and the network between the ranks",
                      rank);
}

static tally_status check_header(header head, int rank, tally_error *error) {
    if (head.magic == MAGIC && head.version != VERSION)
        return tally_fail(error, TALLY_SYNC,
                          "rank %d sends frames of version %d, and this rank of version %d; "
                          "install the same steptally on all ranks",
                          rank, head.version, VERSION);
    if (head.magic != MAGIC || head.call > TALLY_CALL_COLLECTIVE ||
        head.crc != tally_crc32c(0, &head, offsetof(header, crc)))
        return tally_fail_frame(error, rank);
    if (head.body_length == OUT_OF_MEMORY)
        return tally_fail(error, TALLY_SYNC, "rank %d is out of memory", rank);
    if ((uint64_t)head.body_length + head.tail_length > TALLY_MAX_FRAME_BYTES)
        return tally_fail(error, TALLY_SYNC,
                          "rank %d has more than %d MiB to send at once; exchange more often, or "
                          "send less",
                          rank, TALLY_MAX_FRAME_BYTES >> 20);
    return TALLY_OK;
}

static size_t travelling_tail(const tally_gather *gather, header head) {
    return gather->lowest == TALLY_CALL_COMMIT ? 0 : head.tail_length;
}

/* Gathers the rest of the frames that did not fit, and joins each of them to its start. */
static tally_status gather_overflow(tally_gather *gather, const tally_frame *mine, size_t longest,
                                    tally_error *error) {
    size_t room = gather->block_size - sizeof(header);
    size_t size = round_size(longest - room);
    if (!prepare(&gather->sent, size))
        return tally_fail_memory(error);
    put_slice(&gather->sent, mine, room, size);
    TALLY_TRY(all_gather(gather, &gather->overflow, error));

    for (int rank = 0; rank < gather->transport.world_size; rank++) {
        header head = header_at(gather, rank);
        size_t length = head.body_length + travelling_tail(gather, head);
        if (length <= room)
            continue;
        const uint8_t *block = gather->blocks.data + (size_t)rank * gather->block_size;
        tally_put_bytes(&gather->joined, block + sizeof head, room);
        tally_put_bytes(&gather->joined, gather->overflow.data + (size_t)rank * size,
                        length - room);
    }
    prepare(&gather->overflow, 0);
    return gather->joined.failed ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status unpack_frames(tally_gather *gather, tally_error *error) {
    size_t joined_offset = 0;
    for (int rank = 0; rank < gather->transport.world_size; rank++) {
        header head = header_at(gather, rank);
        size_t tail = travelling_tail(gather, head);
        size_t length = head.body_length + tail;
        const uint8_t *at = gather->blocks.data + (size_t)rank * gather->block_size + sizeof head;
        if (length > gather->block_size - sizeof head) {
            at = gather->joined.data + joined_offset;
            joined_offset += length;
        }
        if (tally_crc32c(0, at, head.body_length) != head.body_crc ||
            (tail && tally_crc32c(0, at + head.body_length, tail) != head.tail_crc))
            return tally_fail_frame(error, rank);
        gather->frames[rank] = (tally_frame){head.call, tally_cursor_over(at, head.body_length),
                                             tally_cursor_over(at + head.body_length, tail)};
    }
    return TALLY_OK;
}

/* Sizes the next block for the longest of the recent frames. Only a commit's frame is likely to
 * come again soon, so any other may grow the block only by steps. */
static void adapt_block_size(tally_gather *gather, size_t longest) {
    size_t need = sizeof(header) + longest;
    if (gather->lowest != TALLY_CALL_COMMIT)
        need = smaller(need, larger(4096, 2 * gather->block_size));
    gather->recent_needs[gather->gather_count++ % TALLY_GATHER_MEMORY] = need;
    for (size_t i = 0; i < TALLY_GATHER_MEMORY; i++)
        need = larger(need, gather->recent_needs[i]);
    gather->block_size = round_size(need);
}

tally_status tally_gather_frames(tally_gather *gather, const tally_frame *mine,
                                 tally_error *error) {
    int world_size = gather->transport.world_size;
    gather->lowest = mine->call;
    if (world_size == 1) {
        gather->frames[0] = *mine;
        return mine->body.failed || mine->tail.failed ? tally_fail_memory(error) : TALLY_OK;
    }
    if (!gather->transport.all_gather)
        return tally_fail(error, TALLY_CLOSED, "the connection to the other ranks is closed");

    header head = header_of(mine);
    size_t room = gather->block_size - sizeof head;
    if (!prepare(&gather->sent, gather->block_size))
        return tally_fail_memory(error);
    tally_put_bytes(&gather->sent, &head, sizeof head);
    put_slice(&gather->sent, mine, 0, room);
    TALLY_TRY(all_gather(gather, &gather->blocks, error));

    size_t longest_body = 0;
    size_t longest_whole = 0;
    for (int rank = 0; rank < world_size; rank++) {
        head = header_at(gather, rank);
        TALLY_TRY(check_header(head, rank, error));
        if (head.call < gather->lowest)
            gather->lowest = head.call;
        longest_body = larger(longest_body, head.body_length);
        longest_whole = larger(longest_whole, (size_t)head.body_length + head.tail_length);
    }
    size_t longest = gather->lowest == TALLY_CALL_COMMIT ? longest_body : longest_whole;
    prepare(&gather->joined, 0);
    if (longest > room)
        TALLY_TRY(gather_overflow(gather, mine, longest, error));
    TALLY_TRY(unpack_frames(gather, error));
    adapt_block_size(gather, longest);
    return TALLY_OK;
}

tally_status tally_gather_start(tally_gather *gather, const tally_frame *mine, tally_error *error) {
    return tally_gather_frames(gather, mine, error);
}

bool tally_gather_overlaps(const tally_gather *gather) {
    (void)gather;
    return false;
}

tally_status tally_gather_advance(tally_gather *gather, bool *is_ready, tally_error *error) {
    (void)gather, (void)error;
    *is_ready = true;
    return TALLY_OK;
}

tally_status tally_gather_finish(tally_gather *gather, tally_error *error) {
    (void)gather, (void)error;
    return TALLY_OK;
}

tally_status tally_check_calls(const tally_gather *gather, tally_call highest_uneven,
                               tally_error *error) {
    static const char *const names[] = {"commit", "flush",           "end_epoch", "close",
                                        "Run",    "load_state_dict", "rewind",    "a collective"};
    tally_call first = gather->frames[0].call;
    for (int rank = 1; rank < gather->transport.world_size; rank++) {
        tally_call call = gather->frames[rank].call;
        if (call != first && (call > highest_uneven || first > highest_uneven))
            return tally_fail(error, TALLY_SYNC,
                              "rank 0 called %s while rank %d called %s; all ranks must call Run, "
                              "load_state_dict and rewind together",
                              names[first], rank, names[call]);
    }
    return TALLY_OK;
}

tally_status tally_gather_messages(tally_gather *gather, tally_call call,
                                   const tally_buffer *message, tally_error *error) {
    tally_frame frame = {call, tally_cursor_over(NULL, 0), tally_cursor_of(message)};
    TALLY_TRY(tally_gather_frames(gather, &frame, error));
    return tally_check_calls(gather, TALLY_CALL_COMMIT, error);
}
