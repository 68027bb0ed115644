/* A join reads several sources, its members, as one stream in order of step.
 *
 * Each member's items keep their own order. Of the members' next rows the one with the lowest step
 * comes first, and of equals that of the member that was added first. Events and superseded rows
 * have no place among the others' steps, and come as soon as their member reaches them.
 *
 * A member that cannot be read is a note, and is tried again when its file changes. The format that
 * owns a join finds the members, and decides what their series are called. */
#ifndef TALLY_HISTORY_JOIN_H
#define TALLY_HISTORY_JOIN_H

#include "formats/input.h"
#include "formats/merge.h"
#include "history/queue.h"

enum { TALLY_MOST_MEMBERS = 10000 };

typedef struct tally_join tally_join;

typedef struct tally_member {
    tally_join *join;
    uint32_t number;
    const char *path;
    const tally_format *format;
    bool is_vital; /* Its failure is the whole's, and it stays a member when its file goes. */

    tally_reader *reader; /* NULL while it is not a member, or could not be opened. */
    tally_numbers series; /* For the owner: the whole's, by that reader's. */
    tally_item_queue queue;
    bool has_more;   /* The reader has yet to reach its end in this pass. */
    double fraction; /* Of its files, which this pass has read. */

    bool is_found;
    struct stat file;   /* When it was last opened. */
    tally_note failure; /* Why it is read no further, or zeros. */
} tally_member;

/* Set the first two, and leave the rest zero. */
struct tally_join {
    tally_source *source; /* The whole. */
    /* Calls tally_join_find for each member that there is now. */
    tally_status (*search)(tally_source *source, tally_error *error);

    tally_names paths;
    tally_member **members; /* Numbered as the paths are, and never removed. */
    size_t count, capacity;
    /* Of the members with an item to give. The first gave the last item, and has yet to be moved
     * to its next, since filling its queue would end that item's life. Empty before a pass. */
    tally_merge merge;
    tally_names attachment_names;
};

void tally_join_free(tally_join *join);

/* The member of that path, which is new and closed if there was none. */
tally_status tally_join_member(tally_join *join, const char *path, const tally_format *format,
                               tally_member **member, tally_error *error);
/* For `search`: the same, and opens it unless it is open, or failed and has not changed since. */
tally_status tally_join_find(tally_join *join, const tally_listed *entry,
                             const tally_format *format, tally_error *error);
/* Makes a reader, which may be part of the way through, that of a closed member. */
void tally_member_adopt(tally_member *member, tally_reader *reader);
/* Closes it until its file changes, with a note of this kind that gives the reason. */
tally_status tally_member_leave_out(tally_member *member, const char *kind, const char *reason,
                                    tally_error *error);

/* These two search for members, as a format's `start` and `follow`. Starting also serves to open.
 */
tally_status tally_join_start(tally_join *join, tally_error *error);
tally_status tally_join_follow(tally_join *join, tally_error *error);

/* `*member` is NULL at the end. A row's points are numbered as its member's reader numbers them.
 * It keeps the whole's `row_is_superseded`, `rollbacks` and `update_time`. */
tally_status tally_join_next(tally_join *join, tally_member **member, tally_item *item,
                             tally_error *error);
/* tally_reader_summarize for one member, after a start. Its rows then come from their first. */
tally_status tally_member_summarize(tally_member *member, const tally_row **latest,
                                    tally_error *error);

/* As a format's calls of these names. */
void tally_join_report(const tally_join *join);
tally_status tally_join_fetch(tally_join *join, const tally_attachment *listed,
                              tally_attachments *fetched, tally_error *error);
void tally_join_rest(tally_join *join);

#endif
