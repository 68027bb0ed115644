#include "formats/wandb/axes.h"

#include <math.h>

#include "base/array.h"
#include "formats/grouping.h"
#include "formats/wandb/fields.h"

#define OWN_FIT SIZE_MAX

void tally_wandb_axes_free(tally_wandb_axes *axes) {
    tally_names_free(&axes->names);
    tally_names_free(&axes->patterns);
    free(axes->metrics);
    free(axes->pattern_axes.items);
}

static void try_pattern(tally_wandb_axes *self, uint32_t number, uint32_t pattern) {
    tally_wandb_metric *metric = &self->metrics[number];
    const char *prefix = self->patterns.texts[pattern];
    size_t length = strlen(prefix);
    if (length + 1 >= metric->fit && strncmp(self->names.texts[number], prefix, length) == 0) {
        metric->axis = tally_number_at(&self->pattern_axes, pattern);
        metric->fit = length + 1;
    }
}

static uint32_t add_name(tally_names *names, const tally_buffer *name) {
    const char *text = name->length ? (const char *)name->data : "";
    return name->failed ? TALLY_NO_NAME : tally_names_add(names, text, strnlen(text, name->length));
}

uint32_t tally_wandb_find_metric(tally_wandb_axes *axes, const tally_buffer *name) {
    size_t known = axes->names.count;
    if (!TALLY_RESERVE(axes->metrics, axes->capacity, known + 1))
        return TALLY_NO_NAME;
    uint32_t number = add_name(&axes->names, name);
    if (number == known) {
        axes->metrics[number] = (tally_wandb_metric){0};
        for (uint32_t pattern = 0; pattern < axes->patterns.count; pattern++)
            try_pattern(axes, number, pattern);
    }
    return number;
}

bool tally_wandb_reset_axes(tally_wandb_axes *axes, bool keeps_declarations) {
    if (!keeps_declarations) {
        tally_names_truncate(&axes->patterns, 0);
        axes->common_axis = TALLY_WANDB_STEP;
    }
    for (size_t i = 0; i < axes->names.count; i++) {
        tally_wandb_metric was = keeps_declarations ? axes->metrics[i] : (tally_wandb_metric){0};
        axes->metrics[i] = (tally_wandb_metric){
            .axis = was.axis, .fit = was.fit, .has_fraction = was.has_fraction};
    }
    TALLY_SCOPED(tally_buffer_free) tally_buffer name = {0};
    tally_put_text(&name, "_step");
    return tally_wandb_find_metric(axes, &name) == TALLY_WANDB_STEP;
}

/* A backslash goes before a dot that parts no levels. */
static void put_unescaped(tally_buffer *out, tally_cursor name) {
    for (; name.at < name.end; name.at++)
        if (*name.at != '\\' || name.at + 1 == name.end || name.at[1] != '.')
            tally_put_u8(out, *name.at);
}

static tally_status declare_pattern(tally_wandb_axes *self, tally_buffer *text, uint32_t axis,
                                    tally_error *error) {
    text->length -= text->length && text->data[text->length - 1] == '*';
    uint32_t pattern = add_name(&self->patterns, text);
    if (!tally_set_number(&self->pattern_axes, pattern, axis))
        return tally_fail_memory(error);
    if (self->patterns.count > TALLY_MAX_WANDB_PATTERNS)
        return tally_fail(error, TALLY_FORMAT, "more than %d patterns declare an axis",
                          TALLY_MAX_WANDB_PATTERNS);
    if (!text->length)
        self->common_axis = axis;
    for (uint32_t number = 0; number < self->names.count; number++)
        try_pattern(self, number, pattern);
    return TALLY_OK;
}

tally_status tally_wandb_declare(tally_wandb_axes *axes, tally_cursor declaration,
                                 tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer text = {0};
    put_unescaped(&text, find_field(declaration, METRIC_AXIS).bytes);
    if (!text.length && !text.failed)
        return TALLY_OK;
    uint32_t axis = tally_wandb_find_metric(axes, &text);
    if (axis == TALLY_NO_NAME)
        return tally_fail_memory(error);
    field name = find_field(declaration, METRIC_NAME);
    tally_buffer_clear(&text);
    put_unescaped(&text, name.key ? name.bytes : find_field(declaration, METRIC_PATTERN).bytes);
    if (!name.key)
        return declare_pattern(axes, &text, axis, error);
    /* The core may repeat a pattern's declaration for each name that it fits. */
    if (find_field(declaration, METRIC_IS_FROM_PATTERN).bits)
        return TALLY_OK;
    uint32_t number = tally_wandb_find_metric(axes, &text);
    if (number == TALLY_NO_NAME)
        return tally_fail_memory(error);
    axes->metrics[number].axis = axis;
    axes->metrics[number].fit = OWN_FIT;
    return TALLY_OK;
}

void tally_wandb_take_value(tally_wandb_metric *metric, tally_value value) {
    if (metric->has_fraction || (value.kind == TALLY_FLOAT && isnan(value.as_float)))
        return;
    metric->has_value =
        tally_floor_value(value, &metric->value) && (double)metric->value == tally_to_double(value);
    metric->has_fraction = !metric->has_value;
}

bool tally_wandb_has_moved_points(const tally_wandb_axes *axes) {
    for (size_t i = 0; i < axes->names.count; i++) {
        const tally_wandb_metric *metric = &axes->metrics[i];
        if (metric->has_points && metric->used_axis != tally_wandb_usable_axis(axes, metric->axis))
            return true;
    }
    return false;
}

void tally_wandb_report_axes(const tally_wandb_axes *axes, const tally_source *source) {
    char *const *names = axes->names.texts;
    if (axes->common_axis != TALLY_WANDB_STEP &&
        tally_wandb_usable_axis(axes, axes->common_axis) == axes->common_axis)
        tally_add_note(source->findings, TALLY_NOTE_INFO,
                       "%s: the step is \"%.200s\", as the run declares", source->path,
                       names[axes->common_axis]);
    bool *told = calloc(axes->names.count, sizeof *told); /* By axis. */
    source->findings->notes_failed |= !told;
    for (uint32_t i = 0; told && i < axes->names.count; i++) {
        const tally_wandb_metric *metric = &axes->metrics[i];
        if (!metric->has_points || told[metric->axis] || metric->axis == i)
            continue;
        if (metric->used_axis != metric->axis)
            tally_add_note(source->findings, TALLY_NOTE_INFO,
                           "%s: the axis \"%.200s\" is not always a whole number, so \"%.200s\" is "
                           "the step of series such as \"%.200s\"",
                           source->path, names[metric->axis], names[metric->used_axis], names[i]);
        else if (metric->axis != axes->common_axis)
            tally_add_note(source->findings, TALLY_NOTE_INFO,
                           "%s: \"%.200s\" is the step of series such as \"%.200s\"", source->path,
                           names[metric->axis], names[i]);
        told[metric->axis] = true;
    }
    free(told);
}
