/* The answers that list attachments, and that give their contents. */
#include "base/attachments.h"

#include "base/base64.h"
#include "view/answers/routes.h"

enum { MOST_ITEMS = 500, MOST_BYTES = 64 << 20 };

static void add_listings(tally_json *document, tally_board_run *entry, const char *name) {
    TALLY_LOOK_AT(&entry->loader, run);
    const tally_attachment_list *list = tally_loaded_attachments(run, name);
    if (!list)
        return;
    const tally_listed_attachment *end = list->items + list->count;
    tally_json_open(document, NULL, '{');
    tally_json_int(document, "run", (int64_t)entry->id);
    tally_json_string(document, "kind", tally_attachment_word(end[-1].attachment.kind));
    tally_json_open(document, "step", '[');
    for (const tally_listed_attachment *item = list->items; item < end; item++)
        tally_json_int(document, NULL, item->step);
    tally_json_close(document, ']');
    tally_json_open(document, "wall_time", '[');
    for (const tally_listed_attachment *item = list->items; item < end; item++)
        tally_json_time(document, NULL, item->wall_time);
    tally_json_close(document, ']');
    tally_json_open(document, "rank", '[');
    for (const tally_listed_attachment *item = list->items; item < end; item++)
        tally_json_optional(document, NULL, item->attachment.rank != TALLY_NO_RANK,
                            tally_int(item->attachment.rank));
    tally_json_close(document, ']');
    tally_json_close(document, '}');
}

tally_status tally_answer_attachments(tally_request *request, tally_error *error) {
    const char *name;
    TALLY_TRY(tally_request_need(request, "name", &name, error));
    TALLY_TRY(tally_request_runs(request, error));
    tally_json_open(&request->document, "runs", '[');
    for (size_t index = 0; index < request->run_count; index++)
        add_listings(&request->document, request->runs[index], name);
    tally_json_close(&request->document, ']');
    return TALLY_OK;
}

/* ---- Contents ---- */

static void add_image(tally_json *document, const tally_image *image) {
    tally_json_string(document, "type", image->type);
    tally_buffer *out = tally_json_item(document, "data");
    tally_put_u8(out, '"');
    tally_put_base64(out, image->data, image->length);
    tally_put_u8(out, '"');
    tally_json_text(document, "caption", image->caption);
}

static void add_content(void *document, const tally_listed_attachment *fetched) {
    const tally_attachment *attachment = &fetched->attachment;
    tally_json_int(document, "step", fetched->step);
    tally_json_optional(document, "rank", attachment->rank != TALLY_NO_RANK,
                        tally_int(attachment->rank));
    tally_json_string(document, "kind", tally_attachment_word(attachment->kind));
    if (attachment->kind == TALLY_ATTACHMENT_HISTOGRAM)
        tally_json_add_histogram(document, attachment->histogram, true);
    else if (attachment->kind == TALLY_ATTACHMENT_TEXT)
        tally_json_text(document, "text", *attachment->text);
    else if (attachment->kind == TALLY_ATTACHMENT_TABLE)
        tally_json_add_table(document, attachment->table, true);
    else
        add_image(document, attachment->image);
}

static tally_status add_item(tally_request *request, const char *name, size_t place,
                             tally_error *error) {
    tally_json *document = &request->document;
    tally_json_open(document, NULL, '{');
    tally_json_int(document, "item", (int64_t)place);
    tally_error cause;
    tally_status status =
        tally_loader_fetch(&request->runs[0]->loader, name, place, add_content, document, &cause);
    if (status == TALLY_NO_MEMORY)
        return tally_fail_memory(error);
    if (status != TALLY_OK)
        tally_json_string(document, "error", cause.message);
    tally_json_close(document, '}');
    return TALLY_OK;
}

static size_t count_listings(tally_loader *loader, const char *name) {
    TALLY_LOOK_AT(loader, run);
    const tally_attachment_list *list = tally_loaded_attachments(run, name);
    return list ? list->count : 0;
}

tally_status tally_answer_contents(tally_request *request, tally_error *error) {
    const char *name, *list;
    TALLY_TRY(tally_request_need(request, "name", &name, error));
    TALLY_TRY(tally_request_need(request, "items", &list, error));
    TALLY_TRY(tally_request_run(request, error));
    size_t count = count_listings(&request->runs[0]->loader, name), given = 0;
    bool *chosen = calloc(count + 1, sizeof *chosen);
    tally_status status =
        chosen ? tally_request_places(list, chosen, count, error) : tally_fail_memory(error);
    tally_json_open(&request->document, "items", '[');
    for (size_t place = 0; status == TALLY_OK && place < count; place++) {
        if (!chosen[place])
            continue;
        if (++given <= MOST_ITEMS)
            status = add_item(request, name, place, error);
        /* One alone is always given, since nobody can ask for less. */
        if (given > MOST_ITEMS || (given > 1 && request->document.text.length > MOST_BYTES))
            status = tally_fail(error, TALLY_INVALID,
                                "one answer holds %d items or %d MiB at most; ask for fewer",
                                MOST_ITEMS, MOST_BYTES >> 20);
    }
    tally_json_close(&request->document, ']');
    free(chosen);
    return status;
}
