#include "formats/mlflow_store/metric_file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/grouping.h"
#include "formats/table/numeral.h"

/* A line may end with a dataset's name and digest, of up to 500 and 36 characters. */
enum { MAX_LINE_BYTES = 4096 };

static bool take_number(tally_text *rest, tally_value *value) {
    const char *space = memchr(rest->at, ' ', rest->length);
    tally_text word = {rest->at, space ? (size_t)(space - rest->at) : rest->length};
    tally_text_drop(rest, word.length + (space != NULL));
    tally_numeral numeral;
    tally_scan_numeral(word, &numeral);
    if (numeral.kind == TALLY_NUMERAL_TEXT)
        return false;
    *value = tally_numeral_value(&numeral, false);
    return true;
}

/* Old lines have no step. Some have one like 12.0, which MLflow wrote but cannot read. */
static bool parse_line(tally_metric_file *file, tally_text line) {
    tally_value time, value, step = tally_int(0);
    if (!take_number(&line, &time) || !take_number(&line, &value) ||
        (line.length && !take_number(&line, &step)))
        return false;
    file->milliseconds = tally_to_double(time);
    file->value = tally_float(tally_to_double(value));
    return isfinite(file->milliseconds) && tally_floor_value(step, &file->step) &&
           (double)file->step == tally_to_double(step);
}

static tally_status refill(tally_metric_file *file, size_t block, tally_error *error) {
    tally_buffer *window = &file->window;
    size_t kept = window->length - file->at;
    if (kept > MAX_LINE_BYTES) {
        file->in_long_line = true;
        kept = 0;
    }
    if (kept)
        memmove(window->data, window->data + file->at, kept);
    window->length = kept;
    file->at = 0;
    size_t wanted = file->size - file->offset < block ? (size_t)(file->size - file->offset) : block;
    if (!tally_buffer_reserve(window, wanted))
        return tally_fail_memory(error);
    int fd = tally_open_file(file->path, O_RDONLY | O_NONBLOCK);
    int64_t got = fd < 0 ? -1 : tally_read_at(fd, window->data + kept, wanted, file->offset);
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (got < 0)
        return tally_fail_errno(error, cause, "cannot read %s", file->path);
    window->length += (size_t)got;
    file->offset += (uint64_t)got;
    if ((size_t)got < wanted)
        file->size = file->offset;
    return TALLY_OK;
}

static bool take_line(tally_metric_file *file, tally_text *line) {
    size_t ready = file->window.length - file->at;
    const char *start = ready ? (const char *)file->window.data + file->at : NULL;
    const char *end = ready ? memchr(start, '\n', ready) : NULL;
    if (!end)
        return false;
    file->at += (size_t)(end - start) + 1;
    file->line++;
    end -= end > start && end[-1] == '\r';
    *line = tally_text_trim((tally_text){start, (size_t)(end - start)});
    return true;
}

tally_status tally_metric_file_advance(tally_metric_file *file, size_t block, tally_error *error) {
    for (file->has_point = false; !file->has_point;) {
        tally_text line;
        if (take_line(file, &line)) {
            file->has_point = !file->in_long_line && parse_line(file, line);
            if (!file->has_point && (line.length || file->in_long_line))
                tally_sight(&file->unreadable, file->line);
            file->in_long_line = false;
        } else if (file->offset < file->size) {
            TALLY_TRY(refill(file, block, error));
        } else {
            break;
        }
    }
    return TALLY_OK;
}

void tally_metric_file_report(const tally_metric_file *file, tally_findings *findings) {
    tally_note_lines(findings, TALLY_NOTE_DAMAGE, file->path, file->unreadable,
                     "left out, not being a time, a value and a whole step");
    bool is_cut = file->at < file->window.length || file->in_long_line;
    tally_note_lines(findings, TALLY_NOTE_CUT, file->path,
                     (tally_sightings){is_cut, file->line + 1},
                     "left out, being cut short or still being written");
    if (!file->size)
        tally_add_note(findings, TALLY_NOTE_CUT, "%s is empty", file->path);
}
