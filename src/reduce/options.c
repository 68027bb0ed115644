#include "reduce/options.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"

static const char *reducer_name(unsigned reducer) { return tally_reducer_line_of(reducer)->name; }

static bool is_one_bit(unsigned bits) { return bits && !(bits & (bits - 1)); }

tally_status tally_check_name(const char *verb, const char *name, size_t length,
                              tally_error *error) {
    if (!length)
        return tally_fail(error, TALLY_INVALID, "cannot %s \"\": a name must not be empty", verb);
    if (length > TALLY_MAX_NAME_BYTES)
        return tally_fail(error, TALLY_INVALID,
                          "cannot %s \"%.60s...\": the name is over %d bytes long; shorten it",
                          verb, name, TALLY_MAX_NAME_BYTES);
    if (!tally_utf8_is_valid(name, length))
        return tally_fail(error, TALLY_INVALID, "cannot %s \"%.200s\": the name is not UTF-8", verb,
                          name);
    return TALLY_OK;
}

static const char *objection_to(const tally_metric_options *options) {
    const unsigned across_choices = TALLY_MEAN | TALLY_SUM | TALLY_MIN | TALLY_MAX;
    if (!options->reduce || options->reduce >> tally_reducer_count)
        return "reduce must be one or more of mean, sum, min, max, last, std, total, rate, "
               "quantiles and histogram";
    if (!(options->reduce & TALLY_QUANTILES) != !options->quantiles)
        return "TALLY_QUANTILES and a list of quantiles go together; give both or neither";
    if (options->across && options->reduce & TALLY_HISTOGRAM)
        return "a histogram pools the values of all ranks, and takes no across";
    if (options->across && !tally_names_ranks(options->across) &&
        !(is_one_bit(options->across) && options->across & across_choices))
        return "across must be one of mean, sum, min, max, spread, each and mean_and_spread";
    if (options->across && options->reduce & TALLY_TOTAL)
        return "a total is the sum over all ranks, and takes no across";
    if (options->reduce & TALLY_NORM && options->reduce != TALLY_NORM)
        return "a norm goes with no other reducer";
    if (options->reduce == TALLY_NORM && !(options->norm_order > 0))
        return "the order of a norm must be above 0";
    if ((unsigned)options->nonfinite > TALLY_NONFINITE_RAISE)
        return "nonfinite must be one of keep, skip and raise";
    if (!options->on_step && !options->on_epoch)
        return "on_step and on_epoch are both off; turn one on";
    return NULL;
}

tally_status tally_options_settle(tally_metric_options *options, const char *name,
                                  tally_quantile_list *room, tally_error *error) {
    const char *objection = objection_to(options);
    if (!objection && options->quantiles)
        objection = tally_sort_quantiles(options->quantiles, room);
    if (objection)
        return tally_fail(error, TALLY_INVALID, "cannot log \"%.200s\": %s", name, objection);
    options->size = sizeof *options;
    options->name_reducers |= !is_one_bit(options->reduce);
    if (options->quantiles) {
        options->quantiles = room->text;
        options->name_reducers |= tally_later_quantiles(room->text) != NULL;
    }
    if (options->reduce != TALLY_NORM)
        options->norm_order = 0;
    return TALLY_OK;
}

bool tally_options_copy(tally_metric_options *copy, const tally_metric_options *options) {
    *copy = *options;
    return !options->quantiles || (copy->quantiles = strdup(options->quantiles));
}

void tally_options_free(tally_metric_options *copy) { free((char *)copy->quantiles); }

static char *spell_measure(char *at, const char *name) {
    char *end = mempcpy(at, name, tally_quantile_length(name));
    *end = '\0';
    return end;
}

static void spell_reducers(const tally_metric_options *options, tally_option_text *out) {
    char *at = stpcpy(out->text, options->name_reducers ? "reduce=(" : "reduce=");
    const char *last_start = out->text + sizeof out->text - TALLY_MAX_QUANTILE_BYTES - 16;
    int count = 0;
    for (tally_measure next = {0};
         tally_next_measure(options->reduce, options->quantiles, &next);) {
        at = stpcpy(at, count++ ? ", " : "");
        if (at > last_start) {
            at = stpcpy(at, "...");
            break;
        }
        at = stpcpy(spell_measure(stpcpy(at, "\""), next.name), "\"");
    }
    if (options->name_reducers)
        stpcpy(at, count == 1 ? ",)" : ")");
}

/* The options that must agree. */
enum { REDUCE, ACROSS, NONFINITE, NORM_ORDER, ON_STEP, ON_EPOCH, SYNC_DIST, LOGGER, OPTION_COUNT };

static void spell(const tally_metric_options *options, int which, tally_option_text *out) {
    static const char *const policies[] = {"keep", "skip", "raise"};
    static const char *const switches[] = {"on_step", "on_epoch", "sync_dist", "logger"};
    const bool is_on[] = {options->on_step, options->on_epoch, options->sync_dist, options->logger};
    const size_t size = sizeof out->text;
    if (which == REDUCE)
        spell_reducers(options, out);
    else if (which == ACROSS && !options->across)
        snprintf(out->text, size, "across=None");
    else if (which == ACROSS)
        snprintf(out->text, size, "across=\"%s\"",
                 tally_names_ranks(options->across) ? tally_across_word(options->across)
                                                    : reducer_name(options->across));
    else if (which == NONFINITE)
        snprintf(out->text, size, "nonfinite=\"%s\"", policies[options->nonfinite]);
    else if (which == NORM_ORDER)
        snprintf(out->text, size, "p=%g", options->norm_order);
    else
        snprintf(out->text, size, "%s=%s", switches[which - ON_STEP],
                 is_on[which - ON_STEP] ? "True" : "False");
}

bool tally_options_differ(const tally_metric_options *a, const tally_metric_options *b,
                          tally_option_text *a_text, tally_option_text *b_text) {
    const bool differs[OPTION_COUNT] = {
        a->reduce != b->reduce || a->name_reducers != b->name_reducers ||
            (a->quantiles && strcmp(a->quantiles, b->quantiles) != 0),
        a->across != b->across,
        a->nonfinite != b->nonfinite,
        a->norm_order != b->norm_order,
        a->on_step != b->on_step,
        a->on_epoch != b->on_epoch,
        a->sync_dist != b->sync_dist,
        a->logger != b->logger,
    };
    const bool *first = memchr(differs, true, sizeof differs);
    if (!first)
        return false;
    int which = (int)(first - differs);
    spell(a, which, a_text);
    spell(b, which, b_text);
    return true;
}

void tally_put_declaration(tally_buffer *out, const char *name, const tally_metric_options *options,
                           const char *label) {
    tally_put_sized(out, name, strlen(name));
    tally_put_varint(out, options->reduce);
    tally_put_u8(out, (uint8_t)options->across);
    tally_put_u8(out,
                 (uint8_t)(options->on_step | options->on_epoch << 1 | options->sync_dist << 2 |
                           options->logger << 3 | options->name_reducers << 4 |
                           options->nonfinite << 5 | !!label << 7));
    if (options->reduce == TALLY_NORM)
        tally_put_f64(out, options->norm_order);
    if (options->quantiles)
        tally_put_sized(out, options->quantiles, strlen(options->quantiles) + 1);
    if (label)
        tally_put_sized(out, label, strlen(label) + 1);
}

/* Text that was written with its NUL. Nonsense fails the cursor. */
static const char *get_text(tally_cursor *in) {
    tally_cursor text = tally_get_sized(in);
    size_t size = tally_cursor_left(&text);
    if (!size || text.at[size - 1] || !tally_utf8_is_valid((const char *)text.at, size - 1))
        tally_cursor_fail(in);
    return (const char *)text.at;
}

bool tally_get_declaration(tally_cursor *in, tally_declaration *declaration) {
    tally_cursor name = tally_get_sized(in);
    size_t length = tally_cursor_left(&name);
    uint64_t reduce = tally_get_varint(in);
    unsigned across = tally_get_u8(in);
    unsigned flags = tally_get_u8(in);
    double norm_order = reduce == TALLY_NORM ? tally_get_f64(in) : 0;
    const char *quantiles = reduce & TALLY_QUANTILES ? get_text(in) : NULL;
    declaration->label = flags & 128 ? get_text(in) : NULL;
    size_t longest = TALLY_MAX_NAME_BYTES + (reduce == TALLY_RATE ? strlen("/rate") : 0);
    if (in->failed || !length || length > longest || reduce > UINT16_MAX ||
        !tally_utf8_is_valid((const char *)name.at, length))
        return false;
    memcpy(declaration->name, name.at, length);
    declaration->name[length] = '\0';
    declaration->options = (tally_metric_options){
        .reduce = (unsigned)reduce,
        .across = across,
        .nonfinite = (tally_nonfinite)(flags >> 5 & 3),
        .on_step = flags & 1,
        .on_epoch = flags & 2,
        .sync_dist = flags & 4,
        .logger = flags & 8,
        .name_reducers = flags & 16,
        .norm_order = norm_order,
        .quantiles = quantiles,
    };
    tally_quantile_list sorted;
    if (tally_options_settle(&declaration->options, declaration->name, &sorted, NULL) != TALLY_OK)
        return false;
    declaration->options.quantiles = quantiles;
    return !quantiles || !strcmp(quantiles, sorted.text);
}

const char *tally_period_suffix(tally_period period) {
    static const char *const suffixes[] = {"_step", "_epoch", ""};
    return suffixes[period];
}

void tally_name_series(const char *name, const tally_metric_options *options, const char *measure,
                       tally_period period, tally_series_name *series) {
    char *end = stpcpy(series->text, name);
    if (options->name_reducers)
        end = spell_measure(stpcpy(end, "/"), measure);
    if (tally_is_pair(options))
        end = stpcpy(end, tally_period_suffix(period));
    series->length = (size_t)(end - series->text);
}

void tally_add_ending(const tally_metric_options *options, uint32_t ending, tally_period period,
                      tally_series_name *series) {
    const char *suffix = tally_is_pair(options) ? tally_period_suffix(period) : "";
    char *end = series->text + series->length - strlen(suffix);
    end = stpcpy(tally_spell_ending(end, options->across, ending), suffix);
    series->length = (size_t)(end - series->text);
}

bool tally_next_series_name(const char *name, const tally_metric_options *options, int world_size,
                            unsigned *position, tally_series_name *series) {
    tally_endings endings = tally_endings_of(options, world_size);
    unsigned period_count = tally_is_pair(options) ? TALLY_PERIOD_COUNT : 1;
    tally_measure measure = {0};
    for (unsigned done = 0; done <= *position / period_count / endings.count; done++)
        if (!tally_next_measure(options->reduce, options->quantiles, &measure))
            return false;
    tally_period period = (tally_period)(*position % period_count);
    tally_name_series(name, options, measure.name, period, series);
    tally_add_ending(options, endings.first + (*position)++ / period_count % endings.count, period,
                     series);
    return true;
}
