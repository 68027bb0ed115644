#include "view/report.h"

#include <math.h>

#include "base/array.h"
#include "base/attachments.h"
#include "view/answers.h"
#include "view/page.h"
#include "view/text/phrases.h"

/* The runs share CURVE_BYTES equally, and each is thinned until it fits its share. */
enum { CURVE_BYTES = 9000000, WIDEST = 4096, NARROWEST = 16 };
/* What a series and a column usually take, and the most that a group's column does. */
enum { SERIES_BYTES = 350, COLUMN_BYTES = 50, GROUP_COLUMN_BYTES = 100 };
enum { ATTACHMENT_BYTES = 10000000, STRETCHES = 128 };

#define ASK(report, route, out, error, ...)                                                        \
    tally_board_answer((report)->board, route, (const tally_parameter[]){__VA_ARGS__},             \
                       sizeof((const tally_parameter[]){__VA_ARGS__}) / sizeof(tally_parameter),   \
                       out, error)

void tally_report_free(tally_report *report) {
    tally_board_free(report->board);
    tally_buffer_free(&report->document.text);
    tally_names_free(&report->series);
}

/* ---- Runs and their curves ---- */

static size_t curve_bytes(const tally_report *report) {
    return report->mean_over ? CURVE_BYTES / 2 : CURVE_BYTES;
}

/* The greatest width that is likely to fit. A short series takes less than its columns would. */
static size_t likely_width(const tally_loaded_run *run, size_t room) {
    for (size_t width = WIDEST; width > NARROWEST; width = width * 7 / 8) {
        size_t bytes = 0;
        for (size_t number = 0; number < run->names.count; number++) {
            const tally_series_summary *series = tally_store_summary(&run->live, number);
            size_t columns = series ? (size_t)series->count / 2 : 0;
            bytes += COLUMN_BYTES * (columns < width ? columns : width);
        }
        if (bytes + SERIES_BYTES * run->live.used_series_count <= room)
            return width;
    }
    return NARROWEST;
}

static tally_status add_curves(tally_report *report, const char *id, const tally_parameter *names,
                               size_t count, size_t width, tally_error *error) {
    tally_json *document = &report->document;
    tally_phrase columns = tally_phrased("%zu", width);
    tally_json_open(document, "curves", '[');
    for (size_t index = 0; index < count; index++)
        TALLY_TRY(ASK(report, "curves", tally_json_item(document, NULL), error, names[index],
                      {"runs", id}, {"x", report->axis}, {"width", columns.text}, {"means", "1"},
                      {"superseded", "1"}, {"brief", "1"}));
    tally_json_close(document, ']');
    return TALLY_OK;
}

/* Thins them until the document ends before `end`, if they can be. */
static tally_status add_series(tally_report *report, const tally_loaded_run *run, const char *id,
                               size_t end, tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer parameters = {0};
    tally_put_bytes(&parameters, &(tally_parameter){"runs", id}, sizeof(tally_parameter));
    size_t count = 0;
    for (size_t number = 0; number < run->names.count; number++) {
        const char *name = run->names.texts[number];
        if (!tally_is_kept(report->choice, name) ||
            !(tally_store_summary(&run->live, number) ||
              tally_store_summary(&run->superseded, number)))
            continue;
        tally_put_bytes(&parameters, &(tally_parameter){"name", name}, sizeof(tally_parameter));
        count++;
        if (tally_names_add(&report->series, name, strlen(name)) == TALLY_NO_NAME)
            return tally_fail_memory(error);
    }
    if (parameters.failed)
        return tally_fail_memory(error);
    const tally_parameter *given = (const void *)parameters.data;
    report->curve_count += count;
    tally_buffer *text = tally_json_item(&report->document, "values");
    TALLY_TRY(tally_board_answer(report->board, "values", given, count + 1, text, error));
    size_t start = text->length, room = end > start ? end - start : 0;
    for (size_t width = likely_width(run, room);; text->length = start) {
        TALLY_TRY(add_curves(report, id, given + 1, count, width, error));
        if (text->length <= end || width == NARROWEST)
            return TALLY_OK;
        double share = (double)room / (double)(text->length - start);
        width = (size_t)fmax(NARROWEST, 0.9 * share * (double)width);
    }
}

/* The series of the x axis is kept as well, though it may not be drawn. */
static bool is_needed(const void *context, const char *name) {
    const tally_report *report = context;
    const char *colon = strchr(report->axis, ':');
    return tally_is_kept(report->choice, name) || (colon && strcmp(colon + 1, name) == 0);
}

static tally_status begin(tally_report *report, tally_error *error) {
    tally_json *document = &report->document;
    tally_json_open(document, NULL, '{');
    tally_json_string(document, "title", report->title);
    tally_json_string(document, "version", tally_version());
    tally_json_string(document, "x", report->axis);
    tally_json_string(document, "mean_over", report->mean_over);
    tally_json_open(document, "runs", '[');
    return tally_board_new((tally_choice){is_needed, report}, &report->board, error);
}

tally_status tally_report_add(tally_report *report, const char *path, const char *name,
                              const tally_loaded_run **run, tally_error *error) {
    tally_json *document = &report->document;
    *run = NULL;
    if (!report->board)
        TALLY_TRY(begin(report, error));
    size_t place = report->board->run_count;
    size_t end = document->text.length + curve_bytes(report) / report->run_count;
    tally_phrase id = tally_phrased("%zu", place);
    TALLY_TRY(tally_board_read(report->board, path, name, error));
    tally_loaded_run *loaded = report->board->runs[place]->loader.loaded;
    *run = loaded;
    tally_json_open(document, NULL, '{');
    TALLY_TRY(ASK(report, "run", tally_json_item(document, "run"), error, {"run", id.text}));
    TALLY_TRY(
        ASK(report, "findings", tally_json_item(document, "findings"), error, {"run", id.text}));
    TALLY_TRY(add_series(report, loaded, id.text, end, error));
    tally_json_close(document, '}');
    /* Only means need the points of several runs at once. */
    if (!report->mean_over) {
        tally_store_free(&loaded->live);
        tally_store_free(&loaded->superseded);
    }
    return TALLY_OK;
}

static tally_status add_groups(tally_report *report, tally_error *error) {
    tally_json *document = &report->document;
    size_t columns = curve_bytes(report) / GROUP_COLUMN_BYTES / (report->curve_count + 1);
    tally_phrase width = tally_phrased("%.0f", fmin(WIDEST, fmax(NARROWEST, (double)columns)));
    tally_json_open(document, "groups", '[');
    for (size_t number = 0; report->mean_over && number < report->series.count; number++) {
        const char *name = report->series.texts[number];
        tally_json_open(document, NULL, '[');
        tally_json_string(document, NULL, name);
        TALLY_TRY(ASK(report, "curves", tally_json_item(document, NULL), error, {"name", name},
                      {"x", report->axis}, {"width", width.text},
                      {"mean_over", report->mean_over}));
        tally_json_close(document, ']');
    }
    tally_json_close(document, ']');
    return TALLY_OK;
}

/* ---- Attachments ---- */

/* The attachments of one name in one run, and the answers of those that are kept. */
typedef struct sampling {
    size_t run;
    const char *name;
    const tally_attachment_list *all;
    tally_buffer contents;
} sampling;

typedef struct sampling_list {
    sampling *items;
    size_t count, capacity;
} sampling_list;

static void free_samplings(sampling_list *list) {
    for (size_t index = 0; index < list->count; index++)
        tally_buffer_free(&list->items[index].contents);
    free(list->items);
}

/* The last, the first, the middle one, those at the quarters, and so on. */
static size_t place_in_round(size_t round, size_t count) {
    size_t stretch = round ? 0 : STRETCHES;
    for (size_t rest = round ? round - 1 : 0, part = STRETCHES / 2; rest; rest /= 2, part /= 2)
        stretch += rest % 2 * part;
    return (count - 1) * stretch / STRETCHES;
}

static tally_status keep_if_it_fits(tally_report *report, sampling *one, size_t round, size_t *room,
                                    tally_error *error) {
    size_t place = place_in_round(round, one->all->count), start = one->contents.length;
    for (size_t earlier = 0; earlier < round; earlier++)
        if (place_in_round(earlier, one->all->count) == place)
            return TALLY_OK;
    if (one->all->items[place].attachment.stored_bytes > *room)
        return TALLY_OK;
    tally_phrase id = tally_phrased("%zu", one->run), item = tally_phrased("%zu", place);
    tally_put_text(&one->contents, start ? "," : "");
    TALLY_TRY(ASK(report, "contents", &one->contents, error, {"run", id.text}, {"name", one->name},
                  {"items", item.text}));
    if (one->contents.length - start > *room)
        one->contents.length = start;
    *room -= one->contents.length - start;
    return TALLY_OK;
}

static bool list_samplings(const tally_board *board, sampling_list *list) {
    for (size_t id = 0; id < board->run_count; id++) {
        const tally_loaded_run *run = board->runs[id]->loader.loaded;
        for (size_t number = 0; number < run->attachment_names.count; number++) {
            if (!run->listings[number].count)
                continue;
            if (!TALLY_RESERVE(list->items, list->capacity, list->count + 1))
                return false;
            list->items[list->count++] =
                (sampling){id, run->attachment_names.texts[number], &run->listings[number], {0}};
        }
    }
    return true;
}

/* In each round every name of every run gets one more, while there is room. */
static tally_status add_attachments(tally_report *report, tally_error *error) {
    tally_json *document = &report->document;
    TALLY_SCOPED(free_samplings) sampling_list list = {0};
    if (!list_samplings(report->board, &list))
        return tally_fail_memory(error);
    size_t room = ATTACHMENT_BYTES;
    for (size_t round = 0; round <= STRETCHES; round++)
        for (size_t index = 0; index < list.count; index++)
            TALLY_TRY(keep_if_it_fits(report, &list.items[index], round, &room, error));
    tally_json_open(document, "attachments", '[');
    for (size_t index = 0; index < list.count; index++) {
        const sampling *one = &list.items[index];
        const tally_listed_attachment *last = &one->all->items[one->all->count - 1];
        tally_json_open(document, NULL, '{');
        tally_json_int(document, "run", (int64_t)one->run);
        tally_json_string(document, "name", one->name);
        tally_json_string(document, "kind", tally_attachment_word(last->attachment.kind));
        tally_json_int(document, "count", (int64_t)one->all->count);
        tally_json_open(document, "contents", '[');
        tally_put_bytes(&document->text, one->contents.data, one->contents.length);
        tally_json_close(document, ']');
        tally_json_close(document, '}');
    }
    tally_json_close(document, ']');
    return TALLY_OK;
}

tally_status tally_report_finish(tally_report *report, tally_buffer *out, tally_error *error) {
    tally_json *document = &report->document;
    tally_json_close(document, ']');
    tally_buffer *text = tally_json_item(document, "settings");
    TALLY_TRY(tally_board_answer(report->board, "settings", NULL, 0, text, error));
    TALLY_TRY(add_groups(report, error));
    TALLY_TRY(add_attachments(report, error));
    tally_json_close(document, '}');
    if (!tally_buffer_text(text))
        return tally_fail_memory(error);
    tally_put_page(out, (const char *)text->data);
    return out->failed ? tally_fail_memory(error) : TALLY_OK;
}
