#include "formats/wandb/items.h"

#include <math.h>

#include "base/array.h"
#include "base/bits.h"
#include "base/limits.h"
#include "formats/table/numeral.h"
#include "formats/wandb/fields.h"

#define TYPE_KEY TALLY_WANDB_LEVEL "_type"

void tally_wandb_items_free(tally_wandb_items *items) {
    tally_names_free(&items->keys);
    free(items->leaves);
    tally_buffer_free(&items->path);
    tally_json_scanner_free(&items->scanner);
    free(items->typed_in.items);
}

void tally_wandb_put_key(tally_buffer *out, const char *key, char mark) {
    for (; *key; key++)
        tally_put_u8(out, (uint8_t)(*key == *TALLY_WANDB_LEVEL ? mark : *key));
}

static tally_text text_of(tally_cursor bytes) {
    return (tally_text){(const char *)bytes.at, tally_cursor_left(&bytes)};
}

/* ---- Leaves ---- */

static tally_status add_key(tally_wandb_items *self, tally_text key, uint32_t *number,
                            tally_error *error) {
    key.length = strnlen(key.at, key.length);
    if (key.length > TALLY_MAX_SERIES_BYTES)
        return tally_fail(error, TALLY_FORMAT, "the name \"%.60s...\" is longer than %d bytes",
                          key.at, TALLY_MAX_SERIES_BYTES);
    if (self->keys.count > TALLY_MAX_SERIES)
        return tally_fail(error, TALLY_FORMAT, "the run has more than %d keys", TALLY_MAX_SERIES);
    *number = tally_names_add(&self->keys, key.at, key.length);
    return *number == TALLY_NO_NAME ? tally_fail_memory(error) : TALLY_OK;
}

static tally_status add_leaf(tally_wandb_items *self, tally_wandb_leaf leaf, tally_error *error) {
    if (self->path.failed || !TALLY_RESERVE(self->leaves, self->capacity, self->count + 1))
        return tally_fail_memory(error);
    TALLY_TRY(add_key(self, text_of(tally_cursor_of(&self->path)), &leaf.key, error));
    self->leaves[self->count++] = leaf;
    return TALLY_OK;
}

static tally_status add_number(tally_wandb_items *self, tally_value number, tally_error *error) {
    return add_leaf(self, (tally_wandb_leaf){.form = TALLY_WANDB_NUMBER, .number = number}, error);
}

/* Strict JSON has only strings for what is not finite. */
static tally_status add_text(tally_wandb_items *self, tally_text text, tally_error *error) {
    if (tally_text_is(text, "nan"))
        return add_number(self, tally_float(NAN), error);
    if (tally_text_is(text, "infinity") || tally_text_is(text, "-infinity"))
        return add_number(self, tally_float(*text.at == '-' ? -INFINITY : INFINITY), error);
    self->has_types = true; /* It may be one. */
    return add_leaf(self, (tally_wandb_leaf){.form = TALLY_WANDB_TEXT, .text = text}, error);
}

/* ---- JSON ---- */

static tally_status add_object(tally_wandb_items *self, tally_text json, int depth,
                               tally_error *error);

/* The core writes a float that is whole as an int, and so -0.0 as -0. */
static tally_status add_json(tally_wandb_items *self, tally_text json, int depth,
                             tally_error *error) {
    if (json.length && *json.at == '{')
        return add_object(self, json, depth, error);
    if (json.length && *json.at == '[')
        return add_leaf(self, (tally_wandb_leaf){.form = TALLY_WANDB_LIST, .text = json}, error);
    if (json.length >= 2 && *json.at == '"')
        return add_text(self, (tally_text){json.at + 1, json.length - 2}, error);
    tally_numeral numeral;
    tally_scan_numeral(json, &numeral);
    self->is_malformed |= numeral.kind == TALLY_NUMERAL_TEXT;
    if (numeral.kind == TALLY_NUMERAL_TEXT || numeral.kind == TALLY_NUMERAL_MISSING)
        return TALLY_OK;
    bool is_minus_zero = json.length == 2 && memcmp(json.at, "-0", 2) == 0;
    return add_number(self, is_minus_zero ? tally_float(-0.0) : numeral.value, error);
}

/* Older SDKs keep an object in one item. Newer ones give each of its leaves an item. */
static tally_status add_object(tally_wandb_items *self, tally_text json, int depth,
                               tally_error *error) {
    if (depth > TALLY_MAX_JSON_DEPTH)
        return tally_fail(error, TALLY_FORMAT, "objects are nested more than %d deep",
                          TALLY_MAX_JSON_DEPTH);
    tally_json_scanner *scanner = &self->scanner;
    size_t prefix = self->path.length;
    tally_json_start(scanner, (tally_text){json.at + 1, json.length - 1});
    for (tally_text key; tally_json_take_string(scanner, &key) && tally_json_take(scanner, ':');) {
        self->path.length = prefix;
        tally_put_text(&self->path, TALLY_WANDB_LEVEL);
        tally_put_bytes(&self->path, key.at, key.length);
        tally_json_peek(scanner);
        tally_text value = scanner->rest;
        if (!tally_json_skip_value(scanner))
            break;
        value.length -= scanner->rest.length;
        tally_json_take(scanner, ',');
        tally_text rest = scanner->rest;
        TALLY_TRY(add_json(self, value, depth + 1, error));
        tally_json_start(scanner, rest);
    }
    self->is_malformed |= !tally_json_take(scanner, '}');
    return scanner->out_of_memory ? tally_fail_memory(error) : TALLY_OK;
}

/* ---- Items ---- */

static tally_status add_value(tally_wandb_items *self, const field *value, tally_error *error) {
    switch (value->key) {
    case ITEM_BOOL:
        return add_number(self, tally_int(value->bits != 0), error);
    case ITEM_INT:
        return add_number(self, tally_int((int64_t)(value->bits >> 1 ^ (0 - (value->bits & 1)))),
                          error);
    case ITEM_FLOAT:
        return add_number(self, tally_float(tally_double_of(value->bits)), error);
    case ITEM_TEXT:
        return add_text(self, text_of(value->bytes), error);
    case ITEM_JSON:
    case ITEM_VALUE_JSON:
        return add_json(self, text_of(value->bytes), 1, error);
    default:
        return TALLY_OK;
    }
}

/* A typed value is preferred, since it tells a whole float from an int. */
static tally_status add_item(tally_wandb_items *self, tally_cursor item, tally_error *error) {
    field value = {0};
    bool has_key = false;
    for (field each = {0}; next_field(&item, &each);) {
        if (each.key == ITEM_KEY || each.key == ITEM_NESTED_KEY) {
            if (has_key)
                tally_put_text(&self->path, TALLY_WANDB_LEVEL);
            tally_put_bytes(&self->path, each.bytes.at, tally_cursor_left(&each.bytes));
            has_key = true;
        } else if (each.key == ITEM_VALUE_JSON ? !value.key : each.key <= ITEM_JSON) {
            value = each;
        }
    }
    self->is_malformed |= item.failed;
    return item.failed ? TALLY_OK : add_value(self, &value, error);
}

static bool is_within_typed(const tally_wandb_items *self, const char *key) {
    for (const char *end = key; (end = strchr(end, *TALLY_WANDB_LEVEL)); end++) {
        uint32_t outer = tally_names_find(&self->keys, key, (size_t)(end - key));
        if (tally_number_at(&self->typed_in, outer) == self->typed_rows)
            return true;
    }
    return false;
}

/* The "_type" of an object becomes the object's leaf, and its other leaves become parts. */
static tally_status find_types(tally_wandb_items *self, tally_error *error) {
    self->typed_rows++;
    for (size_t i = 0; i < self->count; i++) {
        tally_wandb_leaf *leaf = &self->leaves[i];
        const char *key = self->keys.texts[leaf->key], *last = strrchr(key, *TALLY_WANDB_LEVEL);
        if (leaf->form != TALLY_WANDB_TEXT || !last || strcmp(last, TYPE_KEY) != 0)
            continue;
        leaf->form =
            tally_text_is(leaf->text, "histogram") ? TALLY_WANDB_HISTOGRAM : TALLY_WANDB_MEDIA;
        TALLY_TRY(add_key(self, (tally_text){key, (size_t)(last - key)}, &leaf->key, error));
        if (!tally_set_number(&self->typed_in, leaf->key, self->typed_rows))
            return tally_fail_memory(error);
    }
    for (size_t i = 0; i < self->count; i++)
        self->leaves[i].is_part = is_within_typed(self, self->keys.texts[self->leaves[i].key]);
    return TALLY_OK;
}

tally_status tally_wandb_read_items(tally_wandb_items *items, tally_cursor message,
                                    uint64_t item_field, const char *prefix, tally_error *error) {
    items->count = 0;
    items->is_malformed = items->has_types = false;
    tally_buffer_clear(&items->path);
    tally_put_text(&items->path, prefix);
    size_t prefix_length = items->path.length;
    for (field each = {0}; next_field(&message, &each);) {
        items->path.length = prefix_length;
        if (each.key == item_field)
            TALLY_TRY(add_item(items, each.bytes, error));
    }
    items->is_malformed |= message.failed;
    return items->has_types ? find_types(items, error) : TALLY_OK;
}
