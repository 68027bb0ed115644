/* The answers that the page draws: the server gives them, and a report embeds them.
 *
 * The server has the page at "./", and each answer at "api/ROUTE". Parameters are in the query, or
 * in the form-encoded body of a POST. Every request has `token`, which the page's own address has.
 * A refusal has the status 400 (a bad parameter), 401 (the token), 403 (the host) or 404, and the
 * body {"error": text}.
 *
 * A run has an `id`, which holds while the server lives, and a `name`, its path below the root,
 * which is what to keep in an address. RUNS is ids and ranges, as in "0,3,5-9"; without it, all
 * runs. An id that is gone is passed over. A VALUE is a number, "NaN", "Infinity" or "-Infinity".
 * A MARK is {"step", "value": VALUE}. Times are seconds since 1970. What is unknown is null.
 *
 * runs?since=VERSION           The runs that have changed since an earlier answer, or all of them.
 *   {"version", "root": text,
 *    "loading": how many runs have not been read to their end, at first or after a rollback,
 *    "names_version", "settings_version": each changes when the answer of that name does,
 *    "gone": [id],
 *    "runs": [{"id", "name", "version": changes with any of its answers, "loading": bool,
 *              "format", "run_id", "status": "running", "finished", "failed", "exited", "killed" or
 *              "unknown", "error": why it cannot be read, "rows", "step", "epoch", "started",
 *              "updated", "superseded": how many rows, "events": how many,
 *              "damaged": bool, whether parts of it were left out,
 *              "parent": {"run_id", "step", and if it is served "id" and its name as "path"}}]}
 *
 * names?runs=RUNS              What any of the runs has logged, each list in order of name.
 *   {"series": [name], "attachments": [{"name", "kind": "histogram", "text", "table" or "image"}]}
 *
 * settings?runs=RUNS           The configs side by side, in order of key, without their secrets.
 *   {"runs": [id], "settings": [{"key", "differs": bool,
 *                                "values": [text or null, by run; only one unless it differs]}]}
 *
 * values?runs=RUNS&name=NAME&name=...     Last and best values, for the table.
 *   {"runs": [id], "series": [{"name", "values": [by run: null or
 *                              {"count", "nonfinite", "last": MARK, "min": MARK, "max": MARK}]}]}
 *
 * curves?runs=RUNS&name=NAME   One chart. The other parameters may be left out:
 *     x=step, epoch, time (wall time), elapsed (seconds since the run's first row) or series:NAME.
 *         Against a series, a point has that series' latest value at or before its step.
 *     from=X, to=X             The range. Each curve also has its nearest point outside either end.
 *     width=N                  Columns, 1 to 10,000; 600 if left out. Less is used if there are so
 *                              many runs that the answer would pass 100,000 columns in all.
 *     smooth=WEIGHT            From 0 to below 1: TensorBoard's moving average, over every point.
 *     mean_over=KEY            Joins runs whose configs differ only in this setting.
 *     superseded=1             Adds what rollbacks hid.
 *     parents=1                Adds each run's ancestors, up to the step at which it left them.
 *     means=1                  Adds "n" and "mean", from which a report can smooth by itself.
 *     brief=1                  For a report: thinned values are rounded, "step" is left out if it
 *                              is "x", and an event is {"x", "event": its place in latest_events}.
 *   {"from", "to": the range of x that was asked for, or else that of the points; null if none,
 *    "curves": [{"run": id, "count": its points in the range, "thinned": bool, LINE,
 *                "superseded": [{LINE}], "parents": [{"run": id, LINE}],
 *                "events": [{"x", "step", "kind", "message"}]}],
 *    "groups": [{"runs": [id], "label": the settings that set it apart, or the run's name,
 *                "x", "y": [the mean], "low", "high": [the least and greatest of the runs],
 *                "n": [how many runs], "last": the mean's last VALUE}]}
 *   LINE is "x": [number], "y": [VALUE], "step": [number], and if asked for "smooth": [VALUE], "n":
 *   [how many points this one stands for] and "mean": [their mean], all of one length, by rising x.
 *   Each entry is a point that was logged. A curve of more than two points a column is thinned:
 *   each column keeps its least, its greatest and its first that is not finite, and the line its
 *   first and last. So a spike or a NaN shows at any zoom. A run without the series has no curve.
 *   With mean_over there are groups, of smoothed values if asked for, and the curves are left out.
 *   A curve has the events in the range that concern its run as a whole or its series, and at most
 *   the last 50.
 *
 * csv?...                      With the parameters of `curves`: every point in the range.
 *   The columns are run, step, epoch, wall_time, then x if it is none of these, the series' name,
 *   and `smoothed` if asked for. It is text/csv, sent as a download. A run that grows meanwhile has
 *   the points that it had when its first line was made.
 *
 * run?run=ID                   All about one run.
 *   The members that it has in `runs`, and "path", "notes": [text], "config": [{"key", "value"}],
 *   "latest_events": [{"kind", "step", "wall_time", "message", "name", "rank"}], at most 1,000.
 *
 * findings?run=ID              What `check` finds. It reads the run again, so ask only on demand.
 *   {"problems": [{"kind", "name", "step", "rank", "message"}]}
 *
 * attachments?runs=RUNS&name=NAME         The attachments of that name, without their contents.
 *   {"runs": [{"run": id, "kind", "step": [number], "wall_time": [time],
 *              "rank": [number or null]}]}
 *
 * contents?run=ID&name=NAME&items=LIST    LIST has at most 500 places in those lists, as in RUNS.
 *   {"items": [{"item": its place, "step", "rank", "kind", and by kind
 *               "edges", "counts", "count", "nonfinite", "min", "max", "sum";
 *               "text";
 *               "columns": [text], "rows": [[text, VALUE, bool or null]];
 *               "type": "image/png" or "image/jpeg", "data": base64, "caption"}]}
 *   An item that cannot be read has only "item" and "error". */
#ifndef TALLY_VIEW_ANSWERS_H
#define TALLY_VIEW_ANSWERS_H

#include "view/board/board.h"

/* A parameter, already decoded. */
typedef struct tally_parameter {
    const char *key, *value;
} tally_parameter;

/* Adds the answer to `out`; JSON has no "<", so it can stand in a <script>. TALLY_INVALID for a bad
 * parameter, and TALLY_UNSUPPORTED for a route or a single run that there is not. */
tally_status tally_board_answer(tally_board *board, const char *route,
                                const tally_parameter *parameters, size_t count, tally_buffer *out,
                                tally_error *error);

/* Takes the next part of an answer. False stops it with TALLY_INTERRUPTED. */
typedef bool tally_sender(void *context, const void *bytes, size_t count);

/* The answer `csv`, which may be larger than memory. A bad parameter fails before any part. */
tally_status tally_board_csv(tally_board *board, const tally_parameter *parameters, size_t count,
                             tally_sender *send, void *context, tally_error *error);

#endif
