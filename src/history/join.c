#include "history/join.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"

/* The members after these hold a descriptor and a buffer only while their queue is filled. */
enum { MEMBERS_AWAKE = 32 };
/* An attachment's member is kept in the top of place[1], which no format's own number reaches. */
enum { MEMBER_SHIFT = 48 };

/* ---- Members ---- */

static tally_findings *whole_of(const tally_member *member) {
    return member->join->source->findings;
}

static void clear_failure(tally_member *member) {
    free((void *)member->failure.message);
    member->failure = (tally_note){0};
}

/* The rows that it gave are no longer the run's. */
static void close_member(tally_member *member) {
    whole_of(member)->rollbacks += member->reader && member->reader->phase != TALLY_READER_FRESH;
    tally_reader_free(member->reader);
    member->reader = NULL;
    member->has_more = false;
    member->series.count = 0;
    tally_item_queue_free(&member->queue);
    clear_failure(member);
}

static tally_status stop_reading(tally_member *member, const char *kind, const char *reason,
                                 tally_error *error) {
    member->has_more = false;
    member->failure = (tally_note){kind, strdup(reason)};
    return member->failure.message ? TALLY_OK : tally_fail_memory(error);
}

tally_status tally_member_leave_out(tally_member *member, const char *kind, const char *reason,
                                    tally_error *error) {
    close_member(member);
    return stop_reading(member, kind, reason, error);
}

/* Takes in what a call on the member's reader has brought about. */
static tally_status settle(tally_member *member, tally_status status, const tally_error *cause,
                           tally_error *error) {
    if (member->reader) {
        tally_findings *whole = whole_of(member), *own = &member->reader->findings;
        whole->rollbacks += own->rollbacks;
        own->rollbacks = 0;
        whole->update_time = fmax(whole->update_time, own->update_time);
        if (member->number >= MEMBERS_AWAKE)
            tally_reader_rest(member->reader);
    }
    if (status == TALLY_OK)
        return TALLY_OK;
    if (member->is_vital || status == TALLY_NO_MEMORY || status == TALLY_INTERRUPTED)
        return tally_fail(error, status, "%s", cause->message);
    return stop_reading(member, TALLY_NOTE_DAMAGE, cause->message, error);
}

static bool relay_progress(void *context, double fraction) {
    tally_member *member = context;
    member->fraction = fraction;
    tally_progress *progress = &whole_of(member)->progress;
    if (!progress->hook || tally_steady_time() < progress->due)
        return true;
    double done = 0, total = 0;
    for (size_t i = 0; i < member->join->count; i++) {
        const tally_member *each = member->join->members[i];
        done += (double)each->file.st_size * (each->has_more ? each->fraction : 1);
        total += (double)each->file.st_size;
    }
    return tally_report_progress(progress, (uint64_t)done, (uint64_t)total, NULL) == TALLY_OK;
}

void tally_member_adopt(tally_member *member, tally_reader *reader) {
    member->reader = reader;
    member->has_more = true;
    tally_reader_on_progress(reader, relay_progress, member);
}

tally_status tally_join_member(tally_join *join, const char *path, const tally_format *format,
                               tally_member **member, tally_error *error) {
    uint32_t number = tally_names_add(&join->paths, path, strlen(path));
    if (number == TALLY_NO_NAME)
        return tally_fail_memory(error);
    if (number >= TALLY_MOST_MEMBERS)
        return tally_fail(error, TALLY_FORMAT,
                          "%s has more than %d files to read as one run; name one of them",
                          join->source->path, TALLY_MOST_MEMBERS);
    if (number == join->count) {
        tally_member *added = TALLY_RESERVE(join->members, join->capacity, join->count + 1)
                                  ? malloc(sizeof *added)
                                  : NULL;
        if (!added)
            return tally_fail_memory(error);
        *added = (tally_member){
            .join = join, .number = number, .path = join->paths.texts[number], .format = format};
        join->members[join->count++] = added;
    }
    *member = join->members[number];
    return TALLY_OK;
}

static bool is_unchanged(const struct stat *before, const struct stat *now) {
    return before->st_ino == now->st_ino && before->st_size == now->st_size &&
           before->st_ctim.tv_sec == now->st_ctim.tv_sec &&
           before->st_ctim.tv_nsec == now->st_ctim.tv_nsec;
}

tally_status tally_join_find(tally_join *join, const tally_listed *entry,
                             const tally_format *format, tally_error *error) {
    tally_member *member = NULL;
    TALLY_TRY(tally_join_member(join, entry->path, format, &member, error));
    bool is_settled = member->failure.message ? is_unchanged(&member->file, &entry->file)
                                              : member->reader != NULL;
    member->is_found = true;
    member->file = entry->file;
    if (is_settled)
        return TALLY_OK;
    close_member(member);
    tally_reader *reader;
    tally_error cause;
    tally_status status =
        tally_reader_open_as(format, member->path, whole_of(member)->root, &reader, &cause);
    if (status == TALLY_OK)
        tally_member_adopt(member, reader);
    return settle(member, status, &cause, error);
}

void tally_join_free(tally_join *join) {
    for (size_t i = 0; i < join->count; i++) {
        close_member(join->members[i]);
        free(join->members[i]->series.items);
        free(join->members[i]);
    }
    free((void *)join->members);
    free(join->merge.heads);
    tally_names_free(&join->paths);
    tally_names_free(&join->attachment_names);
}

/* ---- Passes ---- */

tally_status tally_join_follow(tally_join *join, tally_error *error) {
    join->merge.count = 0;
    for (size_t i = 0; i < join->count; i++)
        join->members[i]->is_found = false;
    TALLY_TRY(join->search(join->source, error));
    for (size_t i = 0; i < join->count; i++) {
        tally_member *member = join->members[i];
        if (!member->is_found && !member->is_vital)
            close_member(member);
        member->has_more = member->reader && !member->failure.message;
    }
    return TALLY_OK;
}

tally_status tally_join_start(tally_join *join, tally_error *error) {
    for (size_t i = 0; i < join->count; i++) {
        tally_member *member = join->members[i];
        tally_item_queue_clear(&member->queue);
        member->fraction = 0;
        if (member->reader)
            TALLY_TRY(tally_reader_restart(member->reader, error));
        if (member->failure.message)
            close_member(member);
    }
    return tally_join_follow(join, error);
}

tally_status tally_member_summarize(tally_member *member, const tally_row **latest,
                                    tally_error *error) {
    *latest = NULL;
    if (!member->has_more)
        return TALLY_OK;
    tally_error cause;
    tally_status status = tally_reader_summarize(member->reader, latest, &cause);
    tally_item_queue_clear(&member->queue);
    if (status == TALLY_OK && *latest) {
        if (!tally_item_queue_add(&member->queue, (tally_item){.row = *latest}, false))
            return tally_fail_memory(error);
        *latest = tally_item_queue_take(&member->queue).row;
    }
    TALLY_TRY(tally_reader_restart(member->reader, error));
    return settle(member, status, &cause, error);
}

/* ---- Items ---- */

/* Their names must outlast the member's reader, and their places lead back to it. */
static bool claim_attachments(tally_member *member) {
    tally_names *names = &member->join->attachment_names;
    for (size_t i = 0; i < member->queue.attachment_count; i++) {
        tally_attachment *listed = &member->queue.attachments[i];
        uint32_t number = tally_names_add(names, listed->name, strlen(listed->name));
        if (number == TALLY_NO_NAME)
            return false;
        listed->name = names->texts[number];
        listed->place[1] |= (uint64_t)member->number << MEMBER_SHIFT;
    }
    return true;
}

static tally_status fill_queue(tally_member *member, tally_error *error) {
    const tally_findings *whole = whole_of(member);
    tally_findings *own = &member->reader->findings;
    own->exact_times = whole->exact_times;
    own->listed_kinds = whole->listed_kinds;
    own->gives_superseded = whole->gives_superseded;
    own->minds_rollbacks = whole->minds_rollbacks;
    tally_item_queue_clear(&member->queue);
    tally_error cause;
    tally_status status = TALLY_OK;
    while (member->has_more && !tally_item_queue_is_full(&member->queue)) {
        tally_item item;
        status = tally_reader_next(member->reader, &item, &cause);
        member->has_more = item.row || item.event;
        if (member->has_more && !tally_item_queue_add(&member->queue, item, own->row_is_superseded))
            return tally_fail_memory(error);
    }
    return claim_attachments(member) ? settle(member, status, &cause, error)
                                     : tally_fail_memory(error);
}

/* NULL at its end. */
static inline tally_status look_ahead(tally_member *member, const tally_queued **first,
                                      tally_error *error) {
    if (member->has_more && !tally_item_queue_first(&member->queue))
        TALLY_TRY(fill_queue(member, error));
    *first = tally_item_queue_first(&member->queue);
    return TALLY_OK;
}

static inline tally_head head_of(const tally_queued *item, uint32_t member) {
    bool is_due = item->event || item->is_superseded;
    return (tally_head){.step = is_due ? INT64_MIN : item->row.step, .stream = member};
}

static tally_status line_up(tally_join *join, tally_error *error) {
    for (uint32_t i = 0; i < join->count; i++) {
        const tally_queued *first = NULL;
        TALLY_TRY(look_ahead(join->members[i], &first, error));
        if (first && !tally_merge_add(&join->merge, head_of(first, i)))
            return tally_fail_memory(error);
    }
    return TALLY_OK;
}

static tally_status choose_member(tally_join *join, tally_error *error) {
    tally_merge *merge = &join->merge;
    if (!merge->count) {
        tally_status status = line_up(join, error);
        if (status != TALLY_OK)
            merge->count = 0;
        return status;
    }
    uint32_t last = merge->heads->stream;
    const tally_queued *first = NULL;
    TALLY_TRY(look_ahead(join->members[last], &first, error));
    if (first)
        tally_merge_replace_first(merge, head_of(first, last));
    else
        tally_merge_drop_first(merge);
    return TALLY_OK;
}

tally_status tally_join_next(tally_join *join, tally_member **member, tally_item *item,
                             tally_error *error) {
    TALLY_TRY(choose_member(join, error));
    *member = join->merge.count ? join->members[join->merge.heads->stream] : NULL;
    *item = (tally_item){0};
    if (*member) {
        tally_item_queue *queue = &(*member)->queue;
        join->source->findings->row_is_superseded = tally_item_queue_first(queue)->is_superseded;
        *item = tally_item_queue_take(queue);
    }
    return TALLY_OK;
}

/* ---- The rest of a source ---- */

void tally_join_report(const tally_join *join) {
    tally_findings *whole = join->source->findings;
    for (size_t i = 0; i < join->count; i++) {
        const tally_member *member = join->members[i];
        const tally_findings *own = member->reader ? &member->reader->findings : NULL;
        for (size_t at = 0; own && at < own->note_count; at++)
            tally_add_note(whole, own->notes[at].kind, "%s", own->notes[at].message);
        if (member->failure.message)
            tally_add_note(whole, member->failure.kind, "%s; the rest of the run is read",
                           member->failure.message);
    }
}

tally_status tally_join_fetch(tally_join *join, const tally_attachment *listed,
                              tally_attachments *fetched, tally_error *error) {
    uint64_t number = listed->place[1] >> MEMBER_SHIFT;
    if (number >= join->count)
        return tally_fail(error, TALLY_INVALID, "fetch an attachment that the reader has listed");
    tally_member *member = join->members[number];
    if (!member->reader)
        return tally_fail(error, TALLY_FORMAT, "the %s \"%.200s\" in %s is no longer there",
                          tally_attachment_word(listed->kind), listed->name, member->path);
    tally_attachment own = *listed;
    own.place[1] ^= number << MEMBER_SHIFT;
    tally_status status = tally_reader_fetch_into(member->reader, &own, fetched, error);
    if (number >= MEMBERS_AWAKE)
        tally_reader_rest(member->reader);
    return status;
}

void tally_join_rest(tally_join *join) {
    for (size_t i = 0; i < join->count; i++) {
        tally_member *member = join->members[i];
        if (member->reader)
            tally_reader_rest(member->reader);
        if (!tally_item_queue_first(&member->queue))
            tally_item_queue_free(&member->queue);
    }
}
