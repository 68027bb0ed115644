/* The records of an event file: each has a length, that length's checksum, a payload and its own.
 */
#ifndef TALLY_FORMATS_EVENTS_FRAMES_H
#define TALLY_FORMATS_EVENTS_FRAMES_H

#include <fnmatch.h>

#include "base/file.h"
#include "formats/input.h"

/* A longer record holds an image, a video or a graph, and is passed over unread. */
enum { TALLY_MAX_EVENT_BYTES = 32 << 20 };

/* What was wrong with one file. All zeros is nothing. */
typedef struct tally_frame_faults {
    tally_sightings damage;
    uint64_t damaged_bytes;
    uint64_t damage_end; /* Of the last stretch. */
    tally_sightings oversized;
    uint64_t cut_bytes; /* Of an incomplete record at the end. */
} tally_frame_faults;

/* The next sound record's payload, which lives until the input moves. At the end the cursor has
 * failed, and the input stands at the start of any incomplete record. */
tally_status tally_next_frame(tally_input *input, tally_frame_faults *faults, tally_cursor *payload,
                              tally_error *error);

void tally_report_frame_faults(tally_findings *findings, const char *path,
                               const tally_frame_faults *faults);

/* Whether a record starts anywhere in these bytes. */
bool tally_has_frame(const uint8_t *bytes, size_t count);

static inline bool tally_is_event_file_name(const char *name) {
    return *name != '.' && strstr(name, "tfevents");
}

/* One that neither the sink nor an export has named. They repeat a run log. */
static inline bool tally_is_foreign_event_file_name(const char *name) {
    return tally_is_event_file_name(name) && strcmp(name, TALLY_EXPORTED_EVENTS_NAME) != 0 &&
           fnmatch("events.out.tfevents.*.steptally.????????.??????*", name, 0) != 0;
}

#endif
