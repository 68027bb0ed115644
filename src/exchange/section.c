#include "exchange/section.h"

#include <stdlib.h>

#include "base/array.h"
#include "exchange/media.h"

void tally_section_free(tally_section *section) {
    free(section->metrics);
    free(section->sightings);
    tally_buffer_free(&section->media);
}

static void combine_fields(tally_row_fields *taken, tally_row_fields fields) {
    if (taken->given & fields.given & TALLY_FIELD_STEP && fields.step.step != taken->step.step) {
        fields.given |= TALLY_DISPUTED;
        fields.other_step = fields.step;
    }
    unsigned fresh = fields.given & ~taken->given;
    if (fresh & TALLY_FIELD_STEP)
        taken->step = fields.step;
    if (fresh & TALLY_DISPUTED)
        taken->other_step = fields.other_step;
    if (fresh & TALLY_FIELD_EPOCH)
        taken->epoch = fields.epoch;
    if (fresh & (TALLY_FIELD_WALL_TIME | TALLY_STAMPED) && !(taken->given & TALLY_FIELD_WALL_TIME))
        taken->wall_time = fields.wall_time;
    taken->given |= fresh;
}

static tally_status add_sighting(tally_section *section, tally_sighting sighting) {
    if (sighting.met > TALLY_MET_INFINITY)
        return TALLY_FORMAT;
    if (!TALLY_RESERVE(section->sightings, section->sighting_capacity, section->sighting_count + 1))
        return TALLY_NO_MEMORY;
    section->sightings[section->sighting_count++] = sighting;
    return TALLY_OK;
}

/* Sets `output` to the ranks' results under each of a metric's reducers; none without `across`. */
#define EACH_ACROSS(metric)                                                                        \
    for (const tally_output *output = (metric)->outputs;                                           \
         (metric)->options.across && output < (metric)->outputs + (metric)->output_count;          \
         output += (metric)->ending_count)

tally_status tally_section_combine(tally_section *section, tally_catalog *catalog,
                                   const tally_origin *origin, tally_cursor *in) {
    if (!TALLY_RESERVE(section->metrics, section->metric_capacity, catalog->names.count))
        return TALLY_NO_MEMORY;
    combine_fields(&section->fields, tally_get_fields(in, origin->first_rank));
    uint64_t number;
    tally_met met;
    while (tally_get_entry(in, &number, &met)) {
        if (number == TALLY_MEDIA_REFERENCE) {
            TALLY_TRY(tally_media_combine(&section->media, origin->first_rank, in));
            continue;
        }
        if (number >= origin->agreed_count) {
            if (number - origin->agreed_count >= origin->declared_count)
                return TALLY_FORMAT;
            number = origin->declared[number - origin->agreed_count];
        }
        if (met) {
            int rank = tally_get_rank(in, origin->first_rank);
            TALLY_TRY(add_sighting(section, (tally_sighting){(uint32_t)number, rank, met}));
            continue;
        }
        tally_shared_metric *metric = &catalog->metrics[number];
        if (metric->options.sync_dist == origin->is_local && !origin->is_whole)
            return TALLY_FORMAT;
        if (metric->options.across ? tally_across_is_empty(metric->outputs->ranks)
                                   : tally_window_is_empty(&metric->combined))
            section->metrics[section->metric_count++] = (uint32_t)number;
        if (!metric->options.across)
            TALLY_TRY(tally_window_combine(&metric->combined, in));
        EACH_ACROSS(metric)
            TALLY_TRY(tally_across_combine(output->ranks, origin->first_rank, in));
    }
    return in->failed ? TALLY_FORMAT : TALLY_OK;
}

void tally_section_encode(const tally_section *section, tally_catalog *catalog, int first_rank,
                          tally_buffer *out) {
    tally_put_fields(out, &section->fields, first_rank);
    for (size_t i = 0; i < section->metric_count; i++) {
        tally_shared_metric *metric = &catalog->metrics[section->metrics[i]];
        tally_put_entry(out, section->metrics[i], TALLY_MET_NONE);
        if (!metric->options.across)
            tally_window_encode(&metric->combined, out);
        EACH_ACROSS(metric)
            tally_across_encode(output->ranks, first_rank, out);
    }
    for (size_t i = 0; i < section->sighting_count; i++) {
        tally_put_entry(out, section->sightings[i].metric, section->sightings[i].met);
        tally_put_varint(out, (uint64_t)(section->sightings[i].rank - first_rank));
    }
    if (section->media.length)
        tally_media_encode(&section->media, first_rank, out);
    tally_put_u8(out, 0);
}

static __attribute__((noinline)) void clear_across(const tally_shared_metric *metric) {
    EACH_ACROSS(metric)
        tally_across_clear(output->ranks);
}

void tally_section_clear(tally_section *section, tally_catalog *catalog, bool ends_epoch) {
    size_t count = section->metric_count;
    for (size_t i = 0; i < count; i++) {
        tally_shared_metric *metric = &catalog->metrics[section->metrics[i]];
        if (metric->options.across)
            clear_across(metric);
        else
            tally_window_retire(&metric->combined, ends_epoch ? count : 0);
    }
    if (section->media.data || section->media.failed)
        tally_buffer_free(&section->media);
    section->fields.given = 0;
    section->metric_count = section->sighting_count = 0;
}
