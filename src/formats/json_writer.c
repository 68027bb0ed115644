#include "formats/json_writer.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/names.h"
#include "base/number.h"

static void put_member_name(tally_buffer *out, const char *name) {
    tally_put_u8(out, ',');
    tally_json_put_string(out, name);
    tally_put_u8(out, ':');
}

void tally_json_put_row(tally_buffer *out, tally_labels *labels, const tally_row *row) {
    tally_put_text(out, "{\"step\":");
    tally_put_value_text(out, tally_int(row->step));
    tally_put_text(out, ",\"epoch\":");
    tally_put_value_text(out, tally_int(row->epoch));
    tally_put_text(out, ",\"wall_time\":");
    tally_json_put_value(out, tally_float(row->wall_time));
    for (size_t index = 0; index < row->count; index++) {
        tally_put_label(out, labels, &row->points[index], put_member_name);
        tally_json_put_value(out, row->points[index].value);
    }
    tally_put_text(out, "}\n");
}

/* ---- A config, as a tree in the order that its keys first name each level ---- */

/* Links are indexes of nodes. Node 0 is the root, so elsewhere 0 means none. */
typedef struct node {
    const char *level;
    size_t level_length;
    const tally_setting *leaf;
    uint32_t parent, first_child, last_child, next_sibling;
} node;

typedef struct tree {
    tally_names paths; /* Path number n is node n + 1. A branch's path ends with its slash. */
    node *nodes;
    size_t capacity;
} tree;

static const char *end_of_level(const char *level) {
    while (*level && *level != '/')
        level += level[0] == '\\' && level[1] ? 2 : 1;
    return level;
}

static bool add_setting(tree *config, const tally_setting *setting) {
    uint32_t parent = 0;
    for (const char *level = setting->key;;) {
        const char *end = end_of_level(level);
        size_t known = config->paths.count;
        size_t path_length = (size_t)(end - setting->key) + (*end != 0);
        uint32_t path = tally_names_add(&config->paths, setting->key, path_length);
        if (path == TALLY_NO_NAME || !TALLY_RESERVE(config->nodes, config->capacity, known + 2))
            return false;
        node *nodes = config->nodes;
        if (path == known) {
            nodes[path + 1] = (node){level, (size_t)(end - level), .parent = parent};
            uint32_t elder = nodes[parent].last_child;
            *(elder ? &nodes[elder].next_sibling : &nodes[parent].first_child) = path + 1;
            nodes[parent].last_child = path + 1;
        }
        if (!*end) {
            nodes[path + 1].leaf = setting;
            return true;
        }
        parent = path + 1;
        level = end + 1;
    }
}

static void put_level(tally_buffer *out, const node *member) {
    tally_put_u8(out, '"');
    const char *start = member->level, *end = start + member->level_length;
    for (const char *at = start; at < end; at++) {
        if (*at == '\\' && at + 1 < end) {
            tally_json_put_characters(out, start, (size_t)(at - start));
            start = ++at;
        }
    }
    tally_json_put_characters(out, start, (size_t)(end - start));
    tally_put_text(out, "\":");
}

static void put_tree(tally_buffer *out, const node *nodes) {
    tally_put_u8(out, '{');
    for (uint32_t at = nodes[0].first_child; at;) {
        put_level(out, &nodes[at]);
        if (nodes[at].first_child) {
            tally_put_u8(out, '{');
            at = nodes[at].first_child;
            continue;
        }
        if (nodes[at].leaf)
            tally_json_put_setting(out, nodes[at].leaf);
        for (; !nodes[at].next_sibling && nodes[at].parent; at = nodes[at].parent)
            tally_put_u8(out, '}');
        at = nodes[at].next_sibling;
        if (at)
            tally_put_u8(out, ',');
    }
    tally_put_u8(out, '}');
}

void tally_json_put_config(tally_buffer *out, const tally_setting *settings, size_t count) {
    tree config = {.nodes = calloc(1, sizeof(node)), .capacity = 1};
    bool built = config.nodes != NULL;
    for (size_t index = 0; built && index < count; index++)
        built = add_setting(&config, &settings[index]);
    if (built)
        put_tree(out, config.nodes);
    else
        out->failed = true;
    tally_names_free(&config.paths);
    free(config.nodes);
}

/* ---- Tables and histograms ---- */

static void put_cell(tally_buffer *out, const tally_media_cell *cell, bool quotes_json) {
    if (cell->kind == TALLY_SETTING_TEXT || (quotes_json && cell->kind == TALLY_SETTING_JSON))
        tally_json_put_text(out, cell->text.bytes, cell->text.length);
    else
        tally_json_put_setting(out,
                               &(tally_setting){NULL, cell->kind, cell->number, cell->text.bytes});
}

void tally_json_put_columns(tally_buffer *out, const tally_media_table *table) {
    tally_put_u8(out, '[');
    for (size_t i = 0; i < table->column_count; i++) {
        tally_put_text(out, i ? "," : "");
        tally_json_put_string(out, table->columns[i]);
    }
    tally_put_u8(out, ']');
}

void tally_json_put_cells(tally_buffer *out, const tally_media_table *table, bool quotes_json) {
    tally_put_u8(out, '[');
    for (size_t line = 0; line < table->row_count; line++) {
        tally_put_text(out, line ? ",[" : "[");
        for (size_t i = 0; i < table->column_count; i++) {
            tally_put_text(out, i ? "," : "");
            put_cell(out, &table->cells[line * table->column_count + i], quotes_json);
        }
        tally_put_u8(out, ']');
    }
    tally_put_u8(out, ']');
}

void tally_json_put_table(tally_buffer *out, const tally_media_table *table) {
    tally_put_text(out, "{\"columns\":");
    tally_json_put_columns(out, table);
    tally_put_text(out, ",\"data\":");
    tally_json_put_cells(out, table, false);
    tally_put_u8(out, '}');
}

static void put_after(tally_buffer *out, const char *text, tally_value value) {
    tally_put_text(out, text);
    tally_json_put_value(out, value);
}

void tally_json_put_histogram_members(tally_buffer *out, const tally_histogram *histogram,
                                      bool with_buckets) {
    put_after(out, "\"count\":", tally_int(histogram->count));
    put_after(out, ",\"nonfinite\":", tally_int(histogram->nonfinite));
    put_after(out, ",\"min\":", tally_float(histogram->min));
    put_after(out, ",\"max\":", tally_float(histogram->max));
    put_after(out, ",\"sum\":", tally_float(histogram->sum));
    if (!with_buckets)
        return;
    tally_put_text(out, ",\"edges\":[");
    for (size_t i = 0; i <= histogram->bucket_count; i++)
        put_after(out, i ? "," : "", tally_float(histogram->edges[i]));
    tally_put_text(out, "],\"counts\":[");
    for (size_t i = 0; i < histogram->bucket_count; i++)
        put_after(out, i ? "," : "", tally_int(histogram->counts[i]));
    tally_put_u8(out, ']');
}

void tally_json_put_histogram(tally_buffer *out, const char *name,
                              const tally_histogram *histogram) {
    tally_put_text(out, "{\"name\":");
    tally_json_put_string(out, name);
    tally_put_u8(out, ',');
    tally_json_put_histogram_members(out, histogram, true);
    tally_put_u8(out, '}');
}
