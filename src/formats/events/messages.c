#include "formats/events/messages.h"

#include "base/bits.h"
#include "formats/events/fields.h"
#include "formats/settings.h"

static inline bool take_key(tally_cursor *message, uint8_t key) {
    if (message->at == message->end || *message->at != key)
        return false;
    message->at++;
    return true;
}

static inline tally_cursor get_sized(tally_cursor *message) {
    uint64_t count = get_varint(message);
    const uint8_t *start = message->at;
    tally_get_bytes(message, count);
    return (tally_cursor){start, message->at, false};
}

/* ---- Events ---- */

bool tally_decode_event(const uint8_t *bytes, size_t count, tally_event_message *event) {
    tally_cursor payload = tally_cursor_over(bytes, count);
    *event = (tally_event_message){.summary = tally_cursor_over(NULL, 0)};
    /* Writers put the fields in order of number, which spares the search for the usual ones. */
    if (take_key(&payload, EVENT_WALL_TIME))
        event->wall_time = tally_get_f64(&payload);
    if (take_key(&payload, EVENT_STEP))
        event->step = (int64_t)tally_get_varint(&payload);
    if (take_key(&payload, EVENT_SUMMARY))
        event->summary = get_sized(&payload);
    for (field each = {0}; next_field(&payload, &each);) {
        if (each.key == EVENT_WALL_TIME)
            event->wall_time = tally_double_of(each.bits);
        else if (each.key == EVENT_STEP)
            event->step = (int64_t)each.bits;
        else if (each.key == EVENT_SUMMARY) /* Copying the struct whole would stall the load. */
            event->summary = tally_cursor_over(each.bytes.at, tally_cursor_left(&each.bytes));
        else if (each.key == EVENT_SESSION_LOG)
            event->is_restart = find_field(each.bytes, SESSION_LOG_STATUS).bits == STATUS_START;
        else if (each.key == EVENT_GRAPH || each.key == EVENT_LOG_MESSAGE ||
                 each.key == EVENT_RUN_METADATA || each.key == EVENT_META_GRAPH)
            event->is_other = true;
    }
    return !payload.failed;
}

/* ---- Tensors ---- */

typedef enum number_form { FLOAT, DOUBLE, HALF, BFLOAT, SIGNED, UNSIGNED } number_form;

typedef struct dtype {
    uint8_t width; /* In bytes. 0 if it is no real number. */
    uint8_t list;  /* The number of the field that lists such elements, if there is no content. */
    number_form form;
} dtype;

static const dtype dtypes[] = {
    [1] = {4, 5, FLOAT},      [2] = {8, 6, DOUBLE},     [3] = {4, 7, SIGNED},
    [4] = {1, 7, UNSIGNED},   [5] = {2, 7, SIGNED},     [6] = {1, 7, SIGNED},
    [9] = {8, 10, SIGNED},    [10] = {1, 11, UNSIGNED}, [14] = {2, 13, BFLOAT},
    [17] = {2, 7, UNSIGNED},  [19] = {2, 13, HALF},     [22] = {4, 16, UNSIGNED},
    [23] = {8, 17, UNSIGNED},
};

static tally_value number_from(dtype type, uint64_t bits) {
    unsigned spare = 64 - 8U * type.width;
    switch (type.form) {
    case FLOAT:
        return tally_float(tally_single_of(bits));
    case DOUBLE:
        return tally_float(tally_double_of(bits));
    case HALF:
        return tally_float(tally_half_of(bits));
    case BFLOAT:
        return tally_float(tally_single_of(bits << 16));
    case SIGNED:
        return tally_int((int64_t)(bits << spare) >> spare);
    default:
        return bits > INT64_MAX ? tally_float((double)bits) : tally_int((int64_t)bits);
    }
}

static bool has_one_element(tally_cursor shape) {
    for (field each = {0}; next_field(&shape, &each);)
        if (each.key == SHAPE_DIMENSION && find_field(each.bytes, DIMENSION_SIZE).bits != 1)
            return false;
    return !shape.failed;
}

/* A tensor that lists no element is 0. */
static bool decode_tensor(tally_cursor tensor, tally_value *number) {
    uint64_t code = find_field(tensor, TENSOR_DTYPE).bits, bits = 0;
    if (code >= sizeof dtypes / sizeof *dtypes || !dtypes[code].width)
        return false;
    dtype type = dtypes[code];
    for (field each = {0}; next_field(&tensor, &each);) {
        bool is_sized = (each.key & 7) == SIZED, is_list = each.key >> 3 == type.list;
        if (each.key == TENSOR_SHAPE) {
            if (!has_one_element(each.bytes))
                return false;
        } else if (is_list && !is_sized) {
            bits = each.bits;
        } else if (is_list && type.form != FLOAT && type.form != DOUBLE) {
            bits = tally_get_varint(&each.bytes);
        } else if (is_list || each.key == TENSOR_CONTENT) {
            if (tally_cursor_left(&each.bytes) != type.width)
                return false;
            tally_get_into(&each.bytes, &bits, type.width);
        }
    }
    *number = number_from(type, bits);
    return !tensor.failed;
}

/* ---- Summaries ---- */

static void decode_metadata(tally_cursor metadata, tally_summary_value *value) {
    tally_cursor plugin = find_field(metadata, METADATA_PLUGIN_DATA).bytes;
    tally_cursor name = find_field(plugin, PLUGIN_NAME).bytes;
    if (tally_cursor_is(name, "scalars") ||
        find_field(metadata, METADATA_DATA_CLASS).bits == DATA_CLASS_SCALAR) {
        value->plugin = TALLY_PLUGIN_SCALARS;
    } else if (tally_cursor_is(name, "hparams")) {
        value->plugin = TALLY_PLUGIN_HPARAMS;
        value->plugin_content = find_field(plugin, PLUGIN_CONTENT).bytes;
    } else if (tally_cursor_is(name, "histograms")) {
        value->plugin = TALLY_PLUGIN_HISTOGRAMS;
    } else if (tally_cursor_is(name, "text")) {
        value->plugin = TALLY_PLUGIN_TEXT;
    } else if (tally_cursor_is(name, "images")) {
        value->plugin = TALLY_PLUGIN_IMAGES;
    } else if (tally_cursor_left(&name)) {
        value->plugin = TALLY_PLUGIN_OTHER;
    }
}

bool tally_decode_value(tally_cursor *summary, tally_summary_value *value) {
    field entry = {0};
    if (take_key(summary, SUMMARY_VALUE))
        entry = (field){.key = SUMMARY_VALUE, .bytes = get_sized(summary)};
    while (entry.key != SUMMARY_VALUE)
        if (!next_field(summary, &entry))
            return false;
    if (summary->failed)
        return false;
    value->start = entry.bytes.at;
    value->tag =
        take_key(&entry.bytes, VALUE_TAG) ? get_sized(&entry.bytes) : tally_cursor_over(NULL, 0);
    value->form = TALLY_SUMMARY_OTHER;
    value->plugin = TALLY_PLUGIN_NONE;
    if (take_key(&entry.bytes, VALUE_SIMPLE)) {
        value->form = TALLY_SUMMARY_SIMPLE;
        value->number = tally_float(tally_get_f32(&entry.bytes));
    }
    for (field each = {0}; next_field(&entry.bytes, &each);) {
        if (each.key == VALUE_TAG ||
            (each.key == VALUE_NODE_NAME && !tally_cursor_left(&value->tag))) {
            value->tag = each.bytes;
        } else if (each.key == VALUE_SIMPLE) {
            value->form = TALLY_SUMMARY_SIMPLE;
            value->number = tally_float(tally_single_of(each.bits));
        } else if (each.key == VALUE_TENSOR && decode_tensor(each.bytes, &value->number)) {
            value->form = TALLY_SUMMARY_TENSOR;
        } else if (each.key == VALUE_METADATA) {
            decode_metadata(each.bytes, value);
        }
    }
    if (entry.bytes.failed)
        tally_cursor_fail(summary);
    return !summary->failed;
}

/* ---- Hyperparameters ---- */

/* The format has only doubles, so a whole number is taken to have been an int. */
static tally_value as_setting_number(double number) {
    bool whole = fabs(number) <= 0x1p53 && number == floor(number);
    return whole ? tally_int((int64_t)number) : tally_float(number);
}

static tally_status list_hparam(tally_setting_list *list, tally_cursor entry, tally_error *error) {
    tally_cursor value = find_field(entry, HPARAM_VALUE).bytes, text = tally_cursor_over(NULL, 0);
    tally_setting setting = {.kind = TALLY_SETTING_NULL};
    for (field each = {0}; next_field(&value, &each);) {
        if (each.key == HPARAM_NUMBER) {
            setting.kind = TALLY_SETTING_NUMBER;
            setting.number = as_setting_number(tally_double_of(each.bits));
        } else if (each.key == HPARAM_BOOL) {
            setting.kind = TALLY_SETTING_BOOL;
            setting.number = tally_int(each.bits != 0);
        } else if (each.key == HPARAM_STRING) {
            setting.kind = TALLY_SETTING_TEXT;
            text = each.bytes;
        }
    }
    return tally_list_setting(list, find_field(entry, HPARAM_KEY).bytes, setting, text, error);
}

tally_status tally_decode_hparams(tally_cursor content, tally_findings *findings, bool *found,
                                  tally_error *error) {
    tally_cursor session = find_field(content, HPARAMS_SESSION_START).bytes;
    TALLY_SCOPED(tally_setting_list_free) tally_setting_list list = {0};
    for (field each = {0}; next_field(&session, &each);)
        if (each.key == SESSION_START_HPARAM)
            TALLY_TRY(list_hparam(&list, each.bytes, error));
    TALLY_TRY(tally_config_merge(&findings->config, list.settings, list.count, error));
    *found = list.count;
    return TALLY_OK;
}
