#include "arguments/patterns.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdint.h>
#include <string.h>

enum { LONGEST_COMPARED = 255, NAMES_LISTED = 8 };

bool matches(const char *pattern, const char *name) {
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool matches_any(const strings *patterns, const char *name) {
    for (size_t index = 0; index < patterns->count; index++)
        if (matches(patterns->items[index], name))
            return true;
    return false;
}

bool is_chosen(const strings *patterns, const char *name) {
    return !patterns->count || matches_any(patterns, name);
}

static bool is_selected(const void *context, const char *name) {
    const selection *given = context;
    return is_chosen(given->patterns, name) &&
           !(given->excluded && matches_any(given->excluded, name));
}

tally_choice choice_of(const selection *given) { return (tally_choice){is_selected, given}; }

static size_t least(size_t left, size_t right) { return left < right ? left : right; }

static bool alike(char left, char right) {
    return tolower((unsigned char)left) == tolower((unsigned char)right);
}

/* Insertions, deletions, changes and swaps of neighbours, in any letter case. */
static size_t edit_distance(const char *left, const char *right) {
    size_t height = strnlen(left, LONGEST_COMPARED), width = strnlen(right, LONGEST_COMPARED);
    size_t rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (size_t x = 0; x <= width; x++)
        rows[0][x] = x;
    for (size_t y = 1; y <= height; y++) {
        size_t *row = rows[y % 3], *above = rows[(y + 2) % 3], *two_above = rows[(y + 1) % 3];
        row[0] = y;
        for (size_t x = 1; x <= width; x++) {
            row[x] = least(least(row[x - 1], above[x]) + 1,
                           above[x - 1] + !alike(left[y - 1], right[x - 1]));
            if (x > 1 && y > 1 && alike(left[y - 1], right[x - 2]) &&
                alike(left[y - 2], right[x - 1]))
                row[x] = least(row[x], two_above[x - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

/* Lower is closer. A slip of the fingers beats a part of a name, which beats a slip in its end. */
static size_t remoteness(const char *typed, const char *name) {
    size_t allowed = 1 + strlen(typed) / 5, distance = edit_distance(typed, name);
    if (distance <= allowed)
        return distance;
    if (strlen(typed) > 1 && strcasestr(name, typed))
        return LONGEST_COMPARED + distance;
    const char *slash = strrchr(name, '/');
    if (slash && edit_distance(typed, slash + 1) <= allowed)
        return 2 * (size_t)LONGEST_COMPARED + distance;
    return SIZE_MAX;
}

const char *closest_name(const char *typed, const strings *names) {
    const char *closest = NULL;
    size_t best = SIZE_MAX;
    for (size_t index = 0; index < names->count; index++) {
        size_t score = remoteness(typed, names->items[index]);
        if (score < best) {
            best = score;
            closest = names->items[index];
        }
    }
    return closest;
}

char *explain_no_match(const char *pattern, const strings *names) {
    const char *closest = closest_name(pattern, names);
    if (closest)
        return formatted("no series matches \"%s\"; did you mean \"%s\"?", pattern, closest);
    tally_buffer message = {0};
    tally_put_format(&message, "no series matches \"%s\"; there %s", pattern,
                     names->count == 1 ? "is "
                     : names->count    ? "are "
                                       : "are none");
    for (size_t index = 0; index < least(names->count, NAMES_LISTED); index++)
        tally_put_format(&message, "%s\"%s\"", index ? ", " : "", names->items[index]);
    if (names->count > NAMES_LISTED)
        tally_put_format(&message, " and %zu more", names->count - NAMES_LISTED);
    return text_of(&message);
}

/* A vector, a spread or a tuple of reducers has series under its name, but none of that name. */
static bool has_several_under(const char *pattern, const strings *names) {
    size_t length = strlen(pattern), count = 0;
    for (size_t index = 0; index < names->count; index++)
        count +=
            !strncmp(names->items[index], pattern, length) && names->items[index][length] == '/';
    return count > 1;
}

char *explain_unmatched(const strings *patterns, const strings *names) {
    for (size_t index = 0; index < patterns->count; index++) {
        size_t at = 0;
        while (at < names->count && !matches(patterns->items[index], names->items[at]))
            at++;
        if (at < names->count)
            continue;
        const char *pattern = patterns->items[index];
        return has_several_under(pattern, names)
                   ? formatted("no series matches \"%s\"; did you mean \"%s/*\"?", pattern, pattern)
                   : explain_no_match(pattern, names);
    }
    return NULL;
}

void require_matches(const strings *patterns, const strings *names) {
    char *message = explain_unmatched(patterns, names);
    if (message)
        fail("%s", message);
}
