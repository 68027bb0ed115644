/* A chart's points as CSV, sent a block at a time. No lock is held while a block is sent. */
#include <math.h>

#include "base/number.h"
#include "formats/csv_writer.h"
#include "view/answers/routes.h"
#include "view/chart/smoothing.h"

static bool has_x_column(const tally_curve_options *options) {
    return options->axis.kind >= TALLY_X_ELAPSED;
}

static void put_header(tally_buffer *out, const tally_curve_options *options) {
    tally_put_text(out, "run,step,epoch,wall_time,");
    if (has_x_column(options)) {
        tally_csv_put_name(out, options->axis.series ? options->axis.series : "elapsed");
        tally_put_u8(out, ',');
    }
    tally_csv_put_name(out, options->name);
    tally_put_text(out,
                   options->smoothing > 0 ? ",smoothed" TALLY_CSV_LINE_END : TALLY_CSV_LINE_END);
}

static void put_cell(tally_buffer *out, double number) {
    tally_put_u8(out, ',');
    tally_put_value_text(out, tally_stored_value(number));
}

static void put_block(tally_buffer *out, const char *run, const tally_curve_options *options,
                      const tally_series_cursor *cursor, tally_average *average) {
    const tally_doubles *of_rows = cursor->block.of_rows;
    for (size_t index = 0; index < cursor->block.values.count; index++) {
        double x = cursor->x[index], y = cursor->block.values.items[index];
        if (isfinite(y))
            tally_smooth(average, options->smoothing, y);
        if (!(x >= options->range.from && x <= options->range.to))
            continue;
        tally_csv_put_name(out, run);
        put_cell(out, of_rows[TALLY_STEPS].items[index]);
        put_cell(out, of_rows[TALLY_EPOCHS].items[index]);
        if (isnan(of_rows[TALLY_TIMES].items[index]))
            tally_put_u8(out, ',');
        else
            put_cell(out, of_rows[TALLY_TIMES].items[index]);
        if (has_x_column(options))
            put_cell(out, x);
        put_cell(out, y);
        if (options->smoothing > 0)
            put_cell(out, isfinite(y) ? tally_smoothed(*average) : y);
        tally_put_text(out, TALLY_CSV_LINE_END);
    }
}

/* How far the download of one run has come. */
typedef struct download {
    uint64_t generation;
    size_t points_left;
} download;

/* It ends with the points that the run had at first. The last segment may grow after it has been
 * sent, so to go on to the next would leave a gap. */
static tally_status next_block(tally_board_run *entry, tally_series_cursor *cursor, download *state,
                               tally_error *error) {
    TALLY_LOOK_AT(&entry->loader, run);
    if (!cursor->block.next_segment) {
        const tally_series_summary *summary =
            tally_store_summary(&run->live, tally_loaded_series(run, cursor->name));
        *state = (download){entry->loader.generation, summary ? (size_t)summary->count : 0};
    } else if (state->generation != entry->loader.generation) {
        return tally_fail(error, TALLY_BUSY, "%s was rolled back meanwhile; ask again",
                          entry->name);
    }
    TALLY_TRY(tally_series_cursor_next(cursor, run, error));
    if (cursor->block.values.count > state->points_left)
        cursor->block.values.count = state->points_left;
    state->points_left -= cursor->block.values.count;
    return TALLY_OK;
}

static tally_status flush(tally_buffer *out, tally_sender *send, void *context,
                          tally_error *error) {
    if (out->failed)
        return tally_fail_memory(error);
    if (out->length && !send(context, out->data, out->length))
        return tally_fail(error, TALLY_INTERRUPTED, "the answer could not be sent");
    tally_buffer_clear(out);
    return TALLY_OK;
}

tally_status tally_answer_csv(tally_request *request, tally_sender *send, void *context,
                              tally_error *error) {
    tally_curve_options options;
    TALLY_TRY(tally_request_runs(request, error));
    TALLY_TRY(tally_request_chart(request, &options, error));
    TALLY_SCOPED(tally_buffer_free) tally_buffer out = {0};
    put_header(&out, &options);
    for (size_t index = 0; index < request->run_count; index++) {
        TALLY_SCOPED(tally_series_cursor_free)
        tally_series_cursor cursor = {.name = options.name,
                                      .axis = options.axis,
                                      .row_columns =
                                          1 << TALLY_STEPS | 1 << TALLY_EPOCHS | 1 << TALLY_TIMES};
        tally_average average = {0};
        download state = {0};
        do {
            TALLY_TRY(next_block(request->runs[index], &cursor, &state, error));
            put_block(&out, request->runs[index]->name, &options, &cursor, &average);
            TALLY_TRY(flush(&out, send, context, error));
        } while (state.points_left);
    }
    return flush(&out, send, context, error);
}
