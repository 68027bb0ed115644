#include "formats/config/json.h"

#include "base/json.h"
#include "formats/json_scanner.h"
#include "formats/table/numeral.h"

typedef struct flattener {
    tally_json_scanner scanner;
    tally_text whole;
    tally_setting_list *list;
    tally_buffer key;
    tally_buffer text; /* Of the leaf that is being taken. */
    size_t listed_bytes;
    tally_error *error;
} flattener;

static void free_flattener(flattener *self) {
    tally_json_scanner_free(&self->scanner);
    tally_buffer_free(&self->key);
    tally_buffer_free(&self->text);
}

static tally_status refuse(const flattener *self, const char *cause) {
    if (self->scanner.out_of_memory)
        return tally_fail_memory(self->error);
    if (cause)
        return tally_fail(self->error, TALLY_FORMAT, "%s", cause);
    size_t line = 1;
    for (const char *at = self->whole.at; at < self->scanner.rest.at; at++)
        line += *at == '\n';
    return tally_fail(self->error, TALLY_FORMAT, "line %zu is not JSON", line);
}

/* ---- Walking ---- */

static char closer_of(char opener) { return opener == '{' ? '}' : ']'; }

/* Before each item of an object or a list, whose last may have a comma after it. */
static tally_status find_item(flattener *self, char opener, bool is_first, int depth, bool *found) {
    tally_json_scanner *scanner = &self->scanner;
    if (depth > TALLY_MAX_JSON_DEPTH)
        return refuse(self, "it is nested more than 64 deep");
    bool may_follow = tally_json_take(scanner, is_first ? opener : ',');
    *found = !tally_json_take(scanner, closer_of(opener));
    return may_follow || !*found ? TALLY_OK : refuse(self, NULL);
}

static tally_status take_name(flattener *self, tally_text *name) {
    return tally_json_take_string(&self->scanner, name) && tally_json_take(&self->scanner, ':')
               ? TALLY_OK
               : refuse(self, NULL);
}

/* Sets `*text` for a string, and for the digits of an int beyond int64. */
static tally_status take_scalar(flattener *self, tally_setting *value, tally_text *text) {
    tally_json_scanner *scanner = &self->scanner;
    char first = tally_json_peek(scanner);
    if (first == '"' || first == '\'') {
        value->kind = TALLY_SETTING_TEXT;
        return tally_json_take_string(scanner, text) ? TALLY_OK : refuse(self, NULL);
    }
    tally_text word = scanner->rest;
    if (!tally_json_skip_value(scanner))
        return refuse(self, NULL);
    word.length -= scanner->rest.length;
    tally_numeral numeral;
    tally_scan_numeral(word, &numeral);
    if (numeral.kind == TALLY_NUMERAL_MISSING)
        return TALLY_OK;
    bool is_bool = tally_text_is(word, "true") || tally_text_is(word, "false");
    value->kind = is_bool ? TALLY_SETTING_BOOL : TALLY_SETTING_NUMBER;
    value->number = numeral.value;
    size_t digits = first == '-';
    while (digits < word.length && tally_is_digit(word.at[digits]))
        digits++;
    if (value->number.kind == TALLY_FLOAT && digits == word.length &&
        word.at[first == '-'] != '0') {
        value->kind = TALLY_SETTING_JSON;
        *text = word;
    }
    return TALLY_OK;
}

/* ---- A list, as the text that a config from Python has for it ---- */

static tally_status copy_scalar(flattener *self) {
    tally_setting value = {0};
    tally_text text = {0};
    TALLY_TRY(take_scalar(self, &value, &text));
    if (value.kind == TALLY_SETTING_TEXT)
        tally_json_put_text(&self->text, text.at, text.length);
    else if (value.kind == TALLY_SETTING_JSON)
        tally_put_bytes(&self->text, text.at, text.length);
    else
        tally_json_put_setting(&self->text, &value);
    return TALLY_OK;
}

static tally_status copy_value(flattener *self, int depth) {
    char opener = tally_json_peek(&self->scanner);
    if (opener != '{' && opener != '[')
        return copy_scalar(self);
    tally_put_u8(&self->text, (uint8_t)opener);
    for (bool is_first = true, found;; is_first = false) {
        TALLY_TRY(find_item(self, opener, is_first, depth, &found));
        if (!found)
            break;
        tally_put_text(&self->text, is_first ? "" : ", ");
        if (opener == '{') {
            tally_text name;
            TALLY_TRY(take_name(self, &name));
            tally_json_put_text(&self->text, name.at, name.length);
            tally_put_text(&self->text, ": ");
        }
        TALLY_TRY(copy_value(self, depth + 1));
    }
    tally_put_u8(&self->text, (uint8_t)closer_of(opener));
    return TALLY_OK;
}

/* ---- Leaves ---- */

void tally_put_key_level(tally_buffer *key, tally_text level) {
    for (size_t i = 0; i < level.length; i++) {
        if (level.at[i] == '/' || level.at[i] == '\\')
            tally_put_u8(key, '\\');
        tally_put_u8(key, (uint8_t)level.at[i]);
    }
}

static tally_status list_leaf(flattener *self, tally_setting value, tally_text text) {
    self->listed_bytes += self->key.length + 1 + text.length;
    if (self->key.failed || self->text.failed)
        return tally_fail_memory(self->error);
    if (self->key.length > TALLY_MAX_KEY_BYTES)
        return refuse(self, "a key is longer than 4096 bytes");
    if (self->list->count >= TALLY_MAX_FOREIGN_SETTINGS)
        return refuse(self, "it has more than 100,000 keys");
    if (self->listed_bytes > TALLY_MAX_CONFIG_BYTES)
        return refuse(self, "its keys and values take more than 64 MiB");
    return tally_list_setting(self->list, tally_cursor_of(&self->key), value,
                              tally_cursor_over(text.at, text.length), self->error);
}

static tally_status list_value(flattener *self, int depth);

static tally_status list_members(flattener *self, int depth) {
    if (self->key.length || depth > 1)
        tally_put_u8(&self->key, '/');
    size_t prefix = self->key.length;
    for (bool is_first = true, found;; is_first = false) {
        TALLY_TRY(find_item(self, '{', is_first, depth, &found));
        if (!found)
            return TALLY_OK;
        tally_text name;
        TALLY_TRY(take_name(self, &name));
        self->key.length = prefix;
        tally_put_key_level(&self->key, name);
        TALLY_TRY(list_value(self, depth + 1));
    }
}

/* An object is first listed as empty. That clears its key, and its members then replace it. */
static tally_status list_value(flattener *self, int depth) {
    char first = tally_json_peek(&self->scanner);
    tally_setting value = {0};
    tally_text text = {0};
    if (first == '{') {
        value.kind = TALLY_SETTING_JSON;
        TALLY_TRY(list_leaf(self, value, (tally_text){"{}", 2}));
        return list_members(self, depth);
    }
    if (first == '[') {
        tally_buffer_clear(&self->text);
        TALLY_TRY(copy_value(self, depth));
        value.kind = TALLY_SETTING_JSON;
        text = tally_text_of(&self->text);
    } else {
        TALLY_TRY(take_scalar(self, &value, &text));
    }
    return list_leaf(self, value, text);
}

tally_status tally_list_json(tally_setting_list *list, tally_text key, tally_text json,
                             tally_error *error) {
    TALLY_SCOPED(free_flattener) flattener self = {.whole = json, .list = list, .error = error};
    tally_json_start(&self.scanner, json);
    tally_put_bytes(&self.key, key.at, key.length);
    if (!key.length && tally_json_peek(&self.scanner) != '{')
        return refuse(&self, "it is not a mapping of names to values");
    TALLY_TRY(key.length ? list_value(&self, 1) : list_members(&self, 1));
    tally_json_peek(&self.scanner);
    return self.scanner.rest.length ? refuse(&self, NULL) : TALLY_OK;
}
