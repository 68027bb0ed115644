/* Finding a CSV file's separator and its header, which may have a title or settings above it.
 *
 * Each separator is tried on the first lines. The header is the first line that names the step or
 * the epoch; failing that, the widest line of text that has numbers below it. */
#include "formats/table/csv_fields.h"
#include "formats/table/numeral.h"
#include "formats/table/roles.h"

enum { SAMPLE_RECORDS = 256, SAMPLE_BYTES = 4 << 20 };
/* With this many lines of numbers below it, a header is not given up for a wider one. */
enum { CONVINCING_RECORDS = 16 };

typedef struct record {
    tally_line_place start;
    size_t count;
    size_t filled_end;
    bool is_comment;
    tally_csv_shape shape;
} record;

typedef struct sample {
    record records[SAMPLE_RECORDS];
    size_t count;
} sample;

typedef struct choice {
    tally_csv_layout layout;
    bool has_axis;
    bool is_wide;   /* The header has several names. */
    size_t numbers; /* In the lines that fit it. */
} choice;

tally_csv_shape tally_csv_shape_of(const tally_csv_fields *fields) {
    tally_csv_shape shape = {0};
    for (size_t i = 0; i < fields->filled_end; i++) {
        if (!fields->cells[i].text.length)
            continue;
        tally_numeral numeral;
        tally_scan_numeral(fields->cells[i].text, &numeral);
        bool is_number = numeral.kind == TALLY_NUMERAL_DIGITS || numeral.kind == TALLY_NUMERAL_WORD;
        tally_claim claim = is_number ? (tally_claim){0} : tally_claim_of(fields->cells[i].text);
        bool is_axis = claim.is_sure && claim.role != TALLY_ROLE_TIME;
        if (!shape.filled++) {
            shape.starts_with_number = is_number;
            shape.starts_with_axis = is_axis;
        }
        shape.numbers += is_number;
        shape.has_axis = shape.has_axis || is_axis;
    }
    return shape;
}

static tally_status take_sample(tally_csv_fields *fields, tally_lines *lines, sample *taken,
                                tally_error *error) {
    tally_lines_seek(lines, (tally_line_place){0});
    for (taken->count = 0; taken->count < SAMPLE_RECORDS;) {
        TALLY_TRY(tally_csv_next_fields(fields, lines, error));
        if (fields->state == TALLY_FIELDS_END)
            break;
        record *each = &taken->records[taken->count++];
        *each = (record){.start = fields->start};
        if (fields->state == TALLY_FIELDS_READ)
            *each = (record){fields->start, fields->count, fields->filled_end, fields->is_comment,
                             tally_csv_shape_of(fields)};
        if (fields->start.offset > SAMPLE_BYTES)
            break;
    }
    return TALLY_OK;
}

/* Series may have numbers for names, which tells "step,0,1" above data from the setting "epoch,9".
 */
static bool is_axis_header(const sample *taken, size_t at) {
    const tally_csv_shape *shape = &taken->records[at].shape;
    if (!shape->has_axis || shape->filled < 2)
        return false;
    if (!shape->numbers)
        return true;
    if (at + 1 == taken->count)
        return shape->starts_with_axis && shape->filled > 2;
    return shape->starts_with_axis && taken->records[at + 1].shape.starts_with_number;
}

/* The sample's count if there is none. */
static size_t find_header(const sample *taken, bool *has_axis) {
    size_t none = taken->count, best = none, candidate = none, below_best = 0;
    for (size_t at = 0; at < taken->count; at++) {
        const tally_csv_shape *shape = &taken->records[at].shape;
        *has_axis = is_axis_header(taken, at);
        if (*has_axis)
            return at;
        if (!shape->numbers) {
            if (shape->filled &&
                (candidate == none || shape->filled >= taken->records[candidate].shape.filled))
                candidate = at;
            continue;
        }
        if (candidate != none && (best == none || (below_best < CONVINCING_RECORDS &&
                                                   taken->records[candidate].shape.filled >
                                                       taken->records[best].shape.filled))) {
            best = candidate;
            below_best = 0;
        }
        candidate = none;
        below_best++;
    }
    return best;
}

static choice judge(const sample *taken, char separator) {
    choice made = {.layout.separator = separator};
    size_t at = find_header(taken, &made.has_axis), fitting = 0, others = 0;
    if (at == taken->count)
        return made;
    const record *header = &taken->records[at];
    made.layout.header = header->start;
    made.is_wide = header->shape.filled > 1;
    for (const record *above = taken->records; above < header; above++) {
        tally_sight(&made.layout.above, above->start.number + 1);
        made.layout.has_data_above = made.layout.has_data_above || above->shape.starts_with_number;
    }
    for (const record *below = header + 1; below < taken->records + taken->count; below++) {
        bool fits = below->shape.numbers && below->filled_end <= header->count;
        made.numbers += fits ? below->shape.numbers : 0;
        fitting += fits;
        others += !fits && !below->is_comment;
    }
    made.layout.found = made.has_axis || (fitting && fitting >= others);
    /* Spaces part the words of any prose too. */
    if (separator == ' ' && !made.numbers)
        made.layout.found = false;
    return made;
}

static bool is_better(const choice *one, const choice *other) {
    if (!one->layout.found || !other->layout.found)
        return one->layout.found;
    if (one->has_axis != other->has_axis)
        return one->has_axis;
    return one->numbers > other->numbers;
}

tally_status tally_csv_find_layout(tally_csv_fields *fields, tally_lines *lines,
                                   tally_csv_layout *layout, tally_error *error) {
    choice best = {0};
    uint64_t bare_numbers = 0;
    sample taken;
    for (const char *separator = ",;\t| "; *separator; separator++) {
        if (best.layout.found && (best.has_axis ? best.numbers : best.is_wide && *separator == ' '))
            break;
        fields->separator = *separator;
        TALLY_TRY(take_sample(fields, lines, &taken, error));
        choice made = judge(&taken, *separator);
        if (is_better(&made, &best))
            best = made;
        if (taken.count && taken.records[0].shape.numbers &&
            taken.records[0].shape.numbers == taken.records[0].shape.filled)
            bare_numbers = taken.records[0].start.number + 1;
    }
    *layout = best.layout;
    fields->separator = layout->separator;
    if (!layout->found && bare_numbers)
        return tally_fail(error, TALLY_FORMAT,
                          "%s, line %" PRIu64 ": the numbers have no header; add a line above them "
                          "that names the columns",
                          lines->input.path, bare_numbers);
    return TALLY_OK;
}
