/* Each of libyaml's events is written out as it comes, with a comma after every item. An alias
 * copies what was written for its anchor, and every copy counts towards one limit, which so bounds
 * both the memory and the time. */
#include "formats/config/yaml.h"

#if TALLY_HAVE_YAML
#include <yaml.h>

#include "base/array.h"
#include "base/json.h"
#include "base/library.h"
#include "formats/config/yaml_scalars.h"
#include "formats/json_scanner.h"

#define FUNCTIONS(X)                                                                               \
    X(yaml_parser_initialize)                                                                      \
    X(yaml_parser_set_input_string)                                                                \
    X(yaml_parser_parse)                                                                           \
    X(yaml_parser_delete)                                                                          \
    X(yaml_event_delete)

typedef struct libyaml {
#define MEMBER(name) __typeof__(name) *(name);
    FUNCTIONS(MEMBER)
} libyaml;

static tally_status load(libyaml *functions, tally_error *error) {
#define SYMBOL(name) {#name, offsetof(libyaml, name)},
    static const tally_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    static const char *const files[] = {"libyaml-0.so.2", NULL};
    static const tally_library library = {files, "libyaml-0-2 (or libyaml)", symbols,
                                          sizeof symbols / sizeof *symbols};
    return tally_library_load(&library, "YAML", functions, error);
}

/* In `anchored`. It is empty while its node is still being written. */
typedef struct span {
    size_t start;
    size_t length;
} span;

typedef struct converter {
    libyaml library;
    yaml_parser_t parser;
    /* A function that writes a node starts at its first, and ends at its last. */
    yaml_event_t event;
    tally_buffer *out;
    size_t copied;
    tally_error *error;

    tally_names anchors;
    span *spans; /* By anchor. */
    size_t span_capacity;
    tally_buffer anchored;
    tally_buffer taken; /* See take_back. */
} converter;

static tally_status refuse(const converter *self, const char *cause) {
    return tally_fail(self->error, TALLY_FORMAT, "line %zu %s", self->event.start_mark.line + 1,
                      cause);
}

/* Counts bytes that are about to be copied or moved. */
static tally_status spend(converter *self, size_t bytes) {
    self->copied += bytes;
    if (self->out->failed || self->anchored.failed)
        return tally_fail_memory(self->error);
    return self->copied + self->out->length > TALLY_MAX_EXPANDED_BYTES
               ? refuse(self, "takes it past 16 MiB, with its aliases written out")
               : TALLY_OK;
}

static tally_status advance(converter *self) {
    TALLY_TRY(spend(self, 0));
    const yaml_parser_t *parser = &self->parser;
    self->library.yaml_event_delete(&self->event);
    if (self->library.yaml_parser_parse(&self->parser, &self->event))
        return TALLY_OK;
    if (parser->error == YAML_MEMORY_ERROR)
        return tally_fail_memory(self->error);
    if (parser->error == YAML_READER_ERROR)
        return tally_fail(self->error, TALLY_FORMAT, "it is not YAML: %s", parser->problem);
    return tally_fail(self->error, TALLY_FORMAT, "line %zu is not YAML: %s",
                      parser->problem_mark.line + 1, parser->problem);
}

/* Moves the output from `start` on into `taken`, as a C string. */
static tally_status take_back(converter *self, size_t start) {
    TALLY_TRY(spend(self, self->out->length - start));
    tally_buffer_clear(&self->taken);
    tally_put_bytes(&self->taken, self->out->data + start, self->out->length - start);
    self->out->length = start;
    return tally_buffer_text(&self->taken) ? TALLY_OK : tally_fail_memory(self->error);
}

/* What follows `kind` in one of YAML's own tags, such as those that PyYAML writes; or NULL. */
static const char *tag_after(const yaml_char_t *tag, const char *kind) {
    static const char domain[] = "tag:yaml.org,2002:";
    const char *text = (const char *)tag;
    if (!text || strncmp(text, domain, strlen(domain)) != 0)
        return NULL;
    text += strlen(domain);
    return strncmp(text, kind, strlen(kind)) == 0 ? text + strlen(kind) : NULL;
}

/* ---- Scalars and aliases ---- */

static bool is_whole(const char *text) {
    text += *text == '-' || *text == '+';
    return *text && !text[strspn(text, "0123456789")] && (*text != '0' || !text[1]);
}

static void put_scalar(converter *self) {
    const yaml_char_t *tag = self->event.data.scalar.tag;
    const char *text = (const char *)self->event.data.scalar.value;
    const char *name = tag_after(tag, "python/name:");
    size_t length = self->event.data.scalar.length;
    bool is_typed = tag_after(tag, "int") || tag_after(tag, "float") || tag_after(tag, "bool") ||
                    tag_after(tag, "null") || tag_after(tag, "python/none");
    if (name || (name = tag_after(tag, "python/module:")))
        tally_json_put_string(self->out, name);
    else if (tag_after(tag, "binary"))
        tally_json_put_text(self->out, text, length - (length && text[length - 1] == '\n'));
    else if (is_typed || self->event.data.scalar.plain_implicit)
        tally_yaml_put_plain(self->out, text);
    else
        tally_json_put_text(self->out, text, length);
    if (tag_after(tag, "float") && is_whole(text))
        tally_put_text(self->out, ".0");
}

static tally_status put_alias(converter *self) {
    const char *name = (const char *)self->event.data.alias.anchor;
    uint32_t anchor = tally_names_find(&self->anchors, name, strlen(name));
    if (anchor == TALLY_NO_NAME)
        return refuse(self, "has an alias of no anchor");
    span known = self->spans[anchor];
    TALLY_TRY(spend(self, known.length));
    if (known.length)
        tally_put_bytes(self->out, self->anchored.data + known.start, known.length);
    else
        tally_put_text(self->out, "\"...\""); /* It holds itself. */
    return TALLY_OK;
}

/* ---- Sequences ---- */

static tally_status put_node(converter *self, int depth);

static tally_status put_items(converter *self, int depth) {
    tally_put_u8(self->out, '[');
    TALLY_TRY(advance(self));
    while (self->event.type != YAML_SEQUENCE_END_EVENT) {
        TALLY_TRY(put_node(self, depth + 1));
        tally_put_u8(self->out, ',');
        TALLY_TRY(advance(self));
    }
    tally_put_u8(self->out, ']');
    return TALLY_OK;
}

/* From ["/","data","a",] to "/data/a". */
static bool put_path(tally_buffer *out, tally_text parts) {
    TALLY_SCOPED(tally_json_scanner_free) tally_json_scanner scanner = {0};
    tally_json_start(&scanner, parts);
    tally_json_take(&scanner, '[');
    tally_put_u8(out, '"');
    tally_text part;
    for (bool needs_slash = false; tally_json_take_string(&scanner, &part);) {
        tally_put_text(out, needs_slash ? "/" : "");
        tally_json_put_characters(out, part.at, part.length);
        needs_slash = part.length && !strchr("/\\", part.at[part.length - 1]);
        tally_json_take(&scanner, ',');
    }
    tally_put_u8(out, '"');
    out->failed |= scanner.out_of_memory;
    return tally_json_take(&scanner, ']');
}

/* From [{"args":["f8",...],"state":[3,"<",...],},"BASE64",] to a number. */
static bool put_numpy(tally_buffer *out, const char *call) {
    char type[3], base64[13];
    const char *last = strrchr(call, '}');
    return last && !strchr(call, '>') && sscanf(call, "[{\"args\":[\"%2[^\"]\"", type) == 1 &&
           sscanf(last, "},\"%12[^\"]", base64) == 1 && tally_yaml_put_numpy(out, type, base64);
}

/* PyYAML writes most objects as a call, whose arguments are all that is kept of them. */
static tally_status put_sequence(converter *self, int depth) {
    const char *callee = tag_after(self->event.data.sequence_start.tag, "python/object/apply:");
    bool is_path = callee && strncmp(callee, "pathlib.", strlen("pathlib.")) == 0;
    bool is_numpy = callee && strstr(callee, "multiarray.scalar");
    size_t start = self->out->length;
    TALLY_TRY(put_items(self, depth));
    if (!is_path && !is_numpy)
        return TALLY_OK;
    TALLY_TRY(take_back(self, start));
    tally_text call = {(const char *)self->taken.data, self->taken.length};
    if (is_path ? !put_path(self->out, call) : !put_numpy(self->out, call.at)) {
        self->out->length = start;
        tally_put_bytes(self->out, call.at, call.length);
    }
    return TALLY_OK;
}

/* ---- Mappings ---- */

static bool is_key(const converter *self, const char *word) {
    return self->event.type == YAML_SCALAR_EVENT && self->event.data.scalar.plain_implicit &&
           strcmp((const char *)self->event.data.scalar.value, word) == 0;
}

/* Puts a mapping's members at `first`, before the others, which so take their place. */
static tally_status merge(converter *self, size_t first, int depth) {
    tally_buffer *out = self->out;
    size_t end = out->length;
    TALLY_TRY(put_node(self, depth + 1));
    TALLY_TRY(take_back(self, end));
    if (*self->taken.data != '{')
        return refuse(self, "merges something other than a mapping");
    size_t length = self->taken.length - strlen("{}");
    TALLY_TRY(spend(self, end - first));
    memmove(out->data + first + length, out->data + first, end - first);
    memcpy(out->data + first, self->taken.data + 1, length);
    out->length += length;
    return TALLY_OK;
}

static tally_status merge_all(converter *self, size_t first, int depth) {
    TALLY_TRY(advance(self));
    if (self->event.type != YAML_SEQUENCE_START_EVENT)
        return merge(self, first, depth);
    TALLY_TRY(advance(self));
    while (self->event.type != YAML_SEQUENCE_END_EVENT) {
        TALLY_TRY(merge(self, first, depth));
        TALLY_TRY(advance(self));
    }
    return TALLY_OK;
}

/* A key is the text that it is written as, so that `on` and `010` stay as they are. */
static tally_status put_member(converter *self, int depth) {
    const yaml_event_t *event = &self->event;
    size_t start = self->out->length;
    if (event->type == YAML_SCALAR_EVENT && !event->data.scalar.anchor && !event->data.scalar.tag)
        tally_json_put_text(self->out, (const char *)event->data.scalar.value,
                            event->data.scalar.length);
    else
        TALLY_TRY(put_node(self, depth + 1));
    TALLY_TRY(spend(self, 0));
    if (self->out->data[start] != '"') {
        TALLY_TRY(take_back(self, start));
        tally_json_put_text(self->out, (const char *)self->taken.data, self->taken.length);
    }
    tally_put_u8(self->out, ':');
    TALLY_TRY(advance(self));
    TALLY_TRY(put_node(self, depth + 1));
    tally_put_u8(self->out, ',');
    return TALLY_OK;
}

/* PyYAML writes the items of a dict's subclass under "dictitems". They are all that is kept. */
static tally_status put_mapping(converter *self, int depth) {
    bool is_object = tag_after(self->event.data.mapping_start.tag, "python/object/");
    tally_put_u8(self->out, '{');
    size_t first = self->out->length, items_end = 0;
    TALLY_TRY(advance(self));
    while (self->event.type != YAML_MAPPING_END_EVENT) {
        bool is_items = is_object && is_key(self, "dictitems");
        if (is_items)
            TALLY_TRY(take_back(self, first));
        TALLY_TRY(is_items || is_key(self, "<<") ? merge_all(self, first, depth)
                                                 : put_member(self, depth));
        items_end = is_items ? self->out->length : items_end;
        TALLY_TRY(advance(self));
    }
    if (items_end)
        self->out->length = items_end;
    tally_put_u8(self->out, '}');
    return TALLY_OK;
}

/* ---- Nodes ---- */

static const char *anchor_of(const yaml_event_t *event) {
    return (const char *)(event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                          : event->type == YAML_SEQUENCE_START_EVENT
                              ? event->data.sequence_start.anchor
                              : event->data.mapping_start.anchor);
}

static tally_status put_content(converter *self, int depth) {
    if (self->event.type == YAML_SCALAR_EVENT) {
        put_scalar(self);
        return TALLY_OK;
    }
    if (depth > TALLY_MAX_JSON_DEPTH)
        return refuse(self, "is nested more than 64 deep");
    return self->event.type == YAML_SEQUENCE_START_EVENT ? put_sequence(self, depth)
                                                         : put_mapping(self, depth);
}

static tally_status put_node(converter *self, int depth) {
    if (self->event.type == YAML_ALIAS_EVENT)
        return put_alias(self);
    const char *name = anchor_of(&self->event);
    if (!name)
        return put_content(self, depth);
    uint32_t anchor = tally_names_add(&self->anchors, name, strlen(name));
    if (anchor == TALLY_NO_NAME ||
        !TALLY_RESERVE(self->spans, self->span_capacity, self->anchors.count))
        return tally_fail_memory(self->error);
    self->spans[anchor] = (span){0};
    size_t start = self->out->length;
    TALLY_TRY(put_content(self, depth));
    self->spans[anchor] = (span){self->anchored.length, self->out->length - start};
    TALLY_TRY(spend(self, self->spans[anchor].length));
    tally_put_bytes(&self->anchored, self->out->data + start, self->spans[anchor].length);
    return TALLY_OK;
}

static tally_status put_document(converter *self) {
    TALLY_TRY(advance(self)); /* To the stream's start, */
    TALLY_TRY(advance(self)); /* and the document's. */
    if (self->event.type == YAML_STREAM_END_EVENT)
        return TALLY_OK;
    TALLY_TRY(advance(self));
    TALLY_TRY(put_node(self, 1));
    TALLY_TRY(advance(self));
    TALLY_TRY(advance(self));
    return self->event.type == YAML_STREAM_END_EVENT ? TALLY_OK
                                                     : refuse(self, "starts a second document");
}

tally_status tally_yaml_to_json(tally_text yaml, tally_buffer *json, tally_error *error) {
    converter self = {.out = json, .error = error};
    TALLY_TRY(load(&self.library, error));
    if (!self.library.yaml_parser_initialize(&self.parser))
        return tally_fail_memory(error);
    self.library.yaml_parser_set_input_string(&self.parser, (const unsigned char *)yaml.at,
                                              yaml.length);
    tally_status status = put_document(&self);
    self.library.yaml_event_delete(&self.event);
    self.library.yaml_parser_delete(&self.parser);
    tally_names_free(&self.anchors);
    free(self.spans);
    tally_buffer_free(&self.anchored);
    tally_buffer_free(&self.taken);
    return status;
}

#else

tally_status tally_yaml_to_json(tally_text yaml, tally_buffer *json, tally_error *error) {
    (void)yaml;
    (void)json;
    return tally_fail(error, TALLY_UNSUPPORTED,
                      "YAML needs libyaml, and steptally was built without it: install the package "
                      "libyaml-dev (or libyaml-devel), then build steptally again");
}

#endif
