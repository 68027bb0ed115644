#include "exchange/blocks.h"

#include "base/clock.h"
#include "base/crc32c.h"
#include "base/limits.h"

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

enum { MAGIC = 0x7954, VERSION = 3, FIRST_BLOCK_SIZE = 256 };

/* Body lengths by which a rank that has no frame to send fails all ranks at once. */
#define TOO_LARGE UINT32_MAX
#define OUT_OF_MEMORY (UINT32_MAX - 1)

void tally_blocks_free(tally_blocks *blocks) {
    tally_buffer_free(&blocks->sent);
    tally_buffer_free(&blocks->starts);
    tally_buffer_free(&blocks->rests);
    tally_buffer_free(&blocks->joined);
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

/* Empties a buffer and makes room. */
static bool prepare(tally_buffer *buffer, size_t size) {
    tally_buffer_recycle(buffer, size);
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

static int received_count(const tally_move *move) {
    return move->peer == TALLY_ALL_RANKS ? move->transport->world_size : 1;
}

static int sender_of(const tally_move *move, int index) {
    return move->peer == TALLY_ALL_RANKS ? index : move->peer;
}

static tally_status post(tally_blocks *blocks, tally_error *error) {
    const tally_move *move = &blocks->move;
    const tally_transport *transport = move->transport;
    const tally_buffer *sent = &blocks->sent;
    if (!move->is_split)
        return TALLY_OK;
    if (move->peer == TALLY_ALL_RANKS)
        return transport->start_all_gather(transport->self, sent->data, sent->length, error);
    return transport->start_swap(transport->self, move->peer, sent->data, sent->length, error);
}

static tally_status collect(tally_blocks *blocks, tally_buffer *into, tally_error *error) {
    const tally_transport *transport = blocks->move.transport;
    size_t size = blocks->sent.length;
    if (!prepare(into, size * (size_t)received_count(&blocks->move)))
        return tally_fail_memory(error);
    if (!blocks->move.is_split)
        return transport->all_gather(transport->self, blocks->sent.data, size, into->data, error);
    double start = tally_steady_time();
    tally_status status = transport->finish(transport->self, blocks->waited, into->data, error);
    blocks->waited += tally_steady_time() - start;
    return status;
}

static const uint8_t *block_at(const tally_blocks *blocks, int index) {
    return blocks->starts.data + (size_t)index * blocks->move.sizing->block_size;
}

static header header_in(const uint8_t *block) {
    header head;
    memcpy(&head, block, sizeof head);
    return head;
}

static size_t room_in_block(const tally_blocks *blocks) {
    return blocks->move.sizing->block_size - sizeof(header);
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

static size_t travelling_tail(const tally_blocks *blocks, header head) {
    return blocks->lowest == TALLY_CALL_COMMIT ? 0 : head.tail_length;
}

/* Finds the lowest call and the longest frame. A swap does not give this rank's own block back. */
static tally_status read_headers(tally_blocks *blocks, tally_error *error) {
    const tally_move *move = &blocks->move;
    int count = received_count(move);
    size_t longest_body = 0, longest_whole = 0;
    blocks->lowest = move->mine.call;
    for (int i = 0; i < count + (move->peer != TALLY_ALL_RANKS); i++) {
        header head = header_in(i < count ? block_at(blocks, i) : blocks->sent.data);
        TALLY_TRY(
            check_header(head, i < count ? sender_of(move, i) : move->transport->rank, error));
        if (head.call < blocks->lowest)
            blocks->lowest = head.call;
        longest_body = larger(longest_body, head.body_length);
        longest_whole = larger(longest_whole, (size_t)head.body_length + head.tail_length);
    }
    blocks->longest = blocks->lowest == TALLY_CALL_COMMIT ? longest_body : longest_whole;
    return TALLY_OK;
}

static tally_status post_rest(tally_blocks *blocks, tally_error *error) {
    size_t room = room_in_block(blocks), size = round_size(blocks->longest - room);
    if (!prepare(&blocks->sent, size))
        return tally_fail_memory(error);
    put_slice(&blocks->sent, &blocks->move.mine, room, size);
    blocks->stage = TALLY_MOVING_RESTS;
    return post(blocks, error);
}

/* Joins the rest of each frame that did not fit to its start. */
static tally_status join_rests(tally_blocks *blocks, tally_error *error) {
    size_t room = room_in_block(blocks);
    for (int i = 0; i < received_count(&blocks->move); i++) {
        header head = header_in(block_at(blocks, i));
        size_t length = head.body_length + travelling_tail(blocks, head);
        if (length <= room)
            continue;
        tally_put_bytes(&blocks->joined, block_at(blocks, i) + sizeof head, room);
        tally_put_bytes(&blocks->joined, blocks->rests.data + (size_t)i * blocks->sent.length,
                        length - room);
    }
    prepare(&blocks->rests, 0);
    return blocks->joined.failed ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status unpack_frames(tally_blocks *blocks, tally_error *error) {
    size_t joined_offset = 0;
    for (int i = 0, count = received_count(&blocks->move); i < count; i++) {
        header head = header_in(block_at(blocks, i));
        size_t tail = travelling_tail(blocks, head);
        size_t length = head.body_length + tail;
        const uint8_t *at = block_at(blocks, i) + sizeof head;
        if (length > room_in_block(blocks)) {
            at = blocks->joined.data + joined_offset;
            joined_offset += length;
        }
        if (tally_crc32c(0, at, head.body_length) != head.body_crc ||
            (tail && tally_crc32c(0, at + head.body_length, tail) != head.tail_crc))
            return tally_fail_frame(error, sender_of(&blocks->move, i));
        blocks->move.frames[i] = (tally_frame){head.call, tally_cursor_over(at, head.body_length),
                                               tally_cursor_over(at + head.body_length, tail)};
    }
    return TALLY_OK;
}

/* Sizes the next block for the longest of the recent frames. Only a commit's frame is likely to
 * come again soon, so any other may grow the block only by steps. A long frame may hold an image,
 * and costs more than a second operation does, so it counts only while one follows another. */
static void adapt_block_size(tally_blocks *blocks) {
    enum { LONG_FRAME = 16 << 10 };
    tally_sizing *sizing = blocks->move.sizing;
    size_t need = sizeof(header) + blocks->longest;
    if (blocks->lowest != TALLY_CALL_COMMIT)
        need = smaller(need, larger(4096, 2 * sizing->block_size));
    size_t last = sizing->last_need;
    sizing->last_need = need;
    if (need <= LONG_FRAME)
        sizing->recent_needs[sizing->count++ % TALLY_SIZING_MEMORY] = need;
    else
        need = last > LONG_FRAME ? larger(need, last) : 0;
    for (size_t i = 0; i < TALLY_SIZING_MEMORY; i++)
        need = larger(need, sizing->recent_needs[i]);
    sizing->block_size = round_size(need);
}

static tally_status refuse_unless_ok(tally_blocks *blocks, tally_status status) {
    blocks->is_refused = status != TALLY_OK;
    return status;
}

/* Waits for the operation that is under way, and starts the second if one is needed. */
static tally_status end_stage(tally_blocks *blocks, tally_error *error) {
    if (blocks->stage == TALLY_MOVING_STARTS) {
        TALLY_TRY(collect(blocks, &blocks->starts, error));
        TALLY_TRY(refuse_unless_ok(blocks, read_headers(blocks, error)));
        prepare(&blocks->joined, 0);
        if (blocks->longest > room_in_block(blocks))
            return post_rest(blocks, error);
    } else {
        TALLY_TRY(collect(blocks, &blocks->rests, error));
        TALLY_TRY(join_rests(blocks, error));
    }
    TALLY_TRY(refuse_unless_ok(blocks, unpack_frames(blocks, error)));
    adapt_block_size(blocks);
    blocks->stage = TALLY_MOVED;
    return TALLY_OK;
}

tally_status tally_blocks_start(tally_blocks *blocks, const tally_move *move, tally_error *error) {
    blocks->move = *move;
    blocks->is_refused = false;
    if (!move->sizing->block_size)
        move->sizing->block_size = FIRST_BLOCK_SIZE;
    header head = header_of(&move->mine);
    if (!prepare(&blocks->sent, move->sizing->block_size))
        return tally_fail_memory(error);
    tally_put_bytes(&blocks->sent, &head, sizeof head);
    put_slice(&blocks->sent, &move->mine, 0, room_in_block(blocks));
    blocks->stage = TALLY_MOVING_STARTS;
    return post(blocks, error);
}

tally_status tally_blocks_go_on(tally_blocks *blocks, bool may_wait, tally_error *error) {
    const tally_transport *transport = blocks->move.transport;
    while (blocks->stage != TALLY_MOVED) {
        bool may_end = may_wait;
        if (!may_wait && transport->is_done)
            TALLY_TRY(transport->is_done(transport->self, &may_end, error));
        if (!may_end)
            break;
        TALLY_TRY(end_stage(blocks, error));
    }
    return TALLY_OK;
}
