/* An event file is a series of protocol buffers, each framed by its length and two checksums. */
#include "formats/events_writer.h"

#include "base/rows.h"

void tally_events_put_version(tally_buffer *out, double wall_time) {
    size_t event = begin_event(out, wall_time, 0);
    put_string(out, EVENT_FILE_VERSION, "brain.Event:2");
    end_event(out, event);
}

/* All of a Summary.Value but the four bytes of its number. */
static void put_scalar_label(tally_buffer *out, const char *name) {
    size_t value = begin_message(out, SUMMARY_VALUE);
    put_string(out, VALUE_TAG, name);
    tally_put_u8(out, VALUE_SIMPLE);
    tally_put_f32(out, 0);
    end_message(out, value);
    if (!out->failed)
        out->length -= sizeof(float);
}

void tally_events_put_row(tally_buffer *out, tally_labels *labels, const tally_row *row,
                          bool with_epoch) {
    size_t event = begin_event(out, row->wall_time, row->step);
    size_t summary = begin_message(out, EVENT_SUMMARY);
    for (const tally_point *point = row->points; point != tally_points_end(row); point++) {
        tally_value value = point->value;
        tally_put_label(out, labels, point, put_scalar_label);
        tally_put_f32(out, value.kind == TALLY_INT ? (float)value.as_int : (float)value.as_float);
    }
    if (with_epoch && (!row->is_aside || row->epoch)) { /* A SummaryWriter counts no epochs. */
        put_scalar_label(out, "epoch");
        tally_put_f32(out, (float)row->epoch);
    }
    end_message(out, summary);
    end_event(out, event);
}

/* The dashboard sends its numbers as JSON doubles, so any other is shown as text. */
static void put_number_hparam(tally_buffer *out, tally_value number) {
    const int64_t exact = INT64_C(1) << 53;
    if (number.kind == TALLY_INT ? number.as_int >= -exact && number.as_int <= exact
                                 : isfinite(number.as_float)) {
        put_double(out, HPARAM_NUMBER, tally_to_double(number));
    } else {
        char text[TALLY_VALUE_TEXT_SIZE];
        tally_value_text(number, text);
        put_string(out, HPARAM_STRING, text);
    }
}

static void put_hparam(tally_buffer *out, const tally_setting *setting) {
    size_t entry = begin_message(out, SESSION_START_HPARAM);
    put_string(out, HPARAM_KEY, setting->key);
    size_t value = begin_message(out, HPARAM_VALUE);
    if (setting->kind == TALLY_SETTING_BOOL) {
        put_count(out, HPARAM_BOOL, setting->number.as_int != 0);
    } else if (setting->kind == TALLY_SETTING_NUMBER) {
        put_number_hparam(out, setting->number);
    } else {
        put_string(out, HPARAM_STRING,
                   setting->kind == TALLY_SETTING_NULL ? "None" : setting->text);
    }
    end_message(out, value);
    end_message(out, entry);
}

void tally_events_put_config(tally_buffer *out, const tally_setting *settings, size_t count,
                             double wall_time) {
    size_t event = begin_event(out, wall_time, 0);
    size_t summary = begin_message(out, EVENT_SUMMARY);
    size_t value = begin_message(out, SUMMARY_VALUE);
    put_string(out, VALUE_TAG, "_hparams_/session_start_info");
    size_t metadata = begin_message(out, VALUE_METADATA);
    size_t plugin = begin_message(out, METADATA_PLUGIN_DATA);
    put_string(out, PLUGIN_NAME, "hparams");
    size_t content = begin_message(out, PLUGIN_CONTENT);
    size_t session = begin_message(out, HPARAMS_SESSION_START);
    for (size_t index = 0; index < count; index++)
        put_hparam(out, &settings[index]);
    put_double(out, SESSION_START_TIME, isfinite(wall_time) ? wall_time : 0);
    end_message(out, session);
    end_message(out, content);
    end_message(out, plugin);
    end_message(out, metadata);
    end_message(out, value);
    end_message(out, summary);
    end_event(out, event);
}

void tally_events_put_purge(tally_buffer *out, int64_t step, double wall_time) {
    /* Twice, since the reader of the Python server ignores the first START of a run. */
    for (int copy = 0; copy < 2; copy++) {
        size_t event = begin_event(out, wall_time, step);
        size_t log = begin_message(out, EVENT_SESSION_LOG);
        put_count(out, SESSION_LOG_STATUS, STATUS_START);
        end_message(out, log);
        end_event(out, event);
    }
}
