/* The names of quantiles, such as "p99.9", and lists of them with commas between.
 *
 * The number stays text, so that a rank comes from the decimal that the user wrote. */
#ifndef TALLY_REDUCE_QUANTILES_H
#define TALLY_REDUCE_QUANTILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { TALLY_MAX_QUANTILES = 128, TALLY_MAX_QUANTILE_BYTES = 32 };

typedef struct tally_quantile_list {
    char text[TALLY_MAX_QUANTILES * (TALLY_MAX_QUANTILE_BYTES + 1)];
} tally_quantile_list;

/* Of the first name in a list. */
static inline size_t tally_quantile_length(const char *list) { return strcspn(list, ","); }

/* The list after its first name, or NULL. */
static inline const char *tally_later_quantiles(const char *list) {
    const char *comma = strchr(list, ',');
    return comma ? comma + 1 : NULL;
}

/* Whether the text is "p" and a decimal number from 0 to 100. */
bool tally_is_quantile(const char *text, size_t length);

/* Writes the list in rising order. Gives NULL, or what is wrong with it. */
const char *tally_sort_quantiles(const char *list, tally_quantile_list *sorted);

/* Which of `count` values the list's first quantile is, from 1 for the smallest. */
uint64_t tally_quantile_rank(const char *list, uint64_t count);

#endif
