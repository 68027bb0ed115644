/* The attachments among an event file's values: listing where they lie, and fetching them. */
#ifndef TALLY_FORMATS_EVENTS_LISTING_H
#define TALLY_FORMATS_EVENTS_LISTING_H

#include "formats/events/messages.h"
#include "formats/grouping.h"
#include "formats/input.h"

/* All zeros is empty. Nothing is forgotten, so what was listed outlasts a restart. */
typedef struct tally_events_listing {
    tally_names names;
    tally_names paths;
} tally_events_listing;

void tally_events_listing_free(tally_events_listing *listing);

typedef struct tally_found_value {
    tally_cursor bytes; /* Within the input's window. */
    const tally_input *input;
    const char *tag;
    tally_plugin plugin;
    bool is_wanted; /* False if it is superseded. */
} tally_found_value;

/* Offers the value's attachments to the grouping. Sets `*is_left_out` if it has something else, or
 * a kind that the findings do not ask for. */
tally_status tally_events_list(tally_events_listing *listing, const tally_found_value *value,
                               tally_grouping *grouping, bool *is_left_out, tally_error *error);

/* As a format's `fetch`. */
tally_status tally_events_fetch(const tally_events_listing *listing, tally_findings *findings,
                                const tally_attachment *listed, tally_attachments *fetched,
                                tally_error *error);

#endif
