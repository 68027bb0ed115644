/* A stretch is found by a cumulative sum (Page's CUSUM). A step at which its rank is clearly the
 * slowest adds 1, and any other step takes off more. Where two ranks are slow in turn by chance,
 * the odds of reaching a score fall by half with each point, so the bar rises with the logarithm of
 * the run's length.
 *
 * It judges each metric under "time/" that has a spread, or a series for each rank. The worst
 * stretch of each rank in each section is reported if its score reaches 12 + 2 ln(the run's logged
 * steps): 19 for 30 steps, and 35 for 100,000. */
#include "view/check/stragglers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/rows.h"
#include "view/text/phrases.h"

/* Clearly the slowest: so many times the fastest rank and the mean, and by enough to matter. */
static const double TIMES_THE_FASTEST = 1.3, TIMES_THE_MEAN = 1.1;
static const double LEAST_SECONDS = 1e-3, LEAST_SHARE_OF_STEP = 0.05;

static const double IF_NONE_IS_SLOW = -1.5, IF_ANOTHER_IS_SLOW = -4;
static const double LOWEST_BAR = 12, FALL_THAT_ENDS = 40;

typedef enum role { UNSEEN, NONE, MIN, MEAN, MAX, MAX_RANK, OF_RANK } role;

typedef struct tally_timed_series {
    role role;
    int rank;
    uint32_t section;
} timed_series;

typedef struct tally_stretch {
    uint32_t section;
    int rank;
    double score; /* 0 for none. */
    int64_t first_step, last_step, step_count, slow_count;
    double own_seconds, fastest_seconds; /* Summed over the slow steps. */
} stretch;

/* What the row that is being read has of a section. */
typedef struct times {
    bool is_given;
    double min, mean, max, max_rank;
    int64_t rank_count; /* With a series for each rank, `mean` is the sum of so many. */
} times;

typedef struct tally_timed_section {
    times row;
    int64_t last_step_count;
    stretch open, best; /* `best` is `open` as it was at its highest score. */
} timed_section;

/* ---- From series to sections ---- */

static role role_of(const char *ending, size_t length, int *rank) {
    static const char *const words[] = {"min", "mean", "max", "max_rank"};
    for (role each = MIN; each <= MAX_RANK; each++)
        if (tally_cursor_is(tally_cursor_over(ending, length), words[each - MIN]))
            return each;
    size_t digits = strncmp(ending, "rank", 4) ? 0 : strspn(ending + 4, "0123456789");
    if (!digits || digits > 9 || 4 + digits != length)
        return NONE;
    *rank = (int)strtol(ending + 4, NULL, 10);
    return OF_RANK;
}

/* A timer on both step and epoch is judged by its steps. */
static bool classify(tally_straggler_finder *finder, const char *name, timed_series *series) {
    series->role = NONE;
    if (strncmp(name, "time/", 5) != 0)
        return true;
    const char *ending = strrchr(name, '/') + 1;
    size_t length = strlen(ending);
    if (length > 5 && !strcmp(ending + length - 5, "_step"))
        length -= 5;
    role found = role_of(ending, length, &series->rank);
    if (found == NONE)
        return true;
    series->section = tally_names_add(&finder->names, name, (size_t)(ending - 1 - name));
    if (series->section == TALLY_NO_NAME ||
        !TALLY_EXTEND(finder->sections, finder->section_count, finder->section_capacity,
                      (size_t)series->section + 1, 0))
        return false;
    series->role = found;
    return true;
}

static void add_time(times *row, const timed_series *series, double value) {
    if (!row->is_given)
        *row = (times){true, NAN, NAN, NAN, NAN, 0};
    if (series->role != OF_RANK) {
        double *places[] = {&row->min, &row->mean, &row->max, &row->max_rank};
        *places[series->role - MIN] = value;
        return;
    }
    if (!row->rank_count || value > row->max) {
        row->max = value;
        row->max_rank = series->rank;
    }
    row->min = fmin(row->min, value);
    row->mean = row->rank_count++ ? row->mean + value : value;
}

/* ---- Stretches ---- */

static void end_stretch(tally_straggler_finder *finder, timed_section *section) {
    stretch ended = section->best;
    section->open.score = section->best.score = 0;
    if (ended.score < LOWEST_BAR)
        return;
    for (size_t i = 0; i < finder->stretch_count; i++) {
        stretch *known = &finder->stretches[i];
        if (known->section == ended.section && known->rank == ended.rank) {
            *known = ended.score > known->score ? ended : *known;
            return;
        }
    }
    if (TALLY_RESERVE(finder->stretches, finder->stretch_capacity, finder->stretch_count + 1))
        finder->stretches[finder->stretch_count++] = ended;
    else
        finder->failed = true;
}

static void weaken(tally_straggler_finder *finder, timed_section *section, int64_t steps,
                   double each) {
    section->open.step_count += steps;
    section->open.score += (double)steps * each;
    if (section->open.score <= fmax(0, section->best.score - FALL_THAT_ENDS))
        end_stretch(finder, section);
}

/* TALLY_NO_RANK if none is. `step_seconds` may be NaN. */
static int clearly_slowest(const times *row, double step_seconds) {
    double mean = row->rank_count ? row->mean / (double)row->rank_count : row->mean;
    bool is_clear = row->max > TIMES_THE_FASTEST * row->min && row->max > TIMES_THE_MEAN * mean &&
                    row->max - row->min >= fmax(LEAST_SECONDS, LEAST_SHARE_OF_STEP * step_seconds);
    return is_clear && isfinite(row->max) && row->max_rank >= 0 && row->max_rank <= INT32_MAX
               ? (int)row->max_rank
               : TALLY_NO_RANK;
}

/* Steps without the section count against it, so what only some steps do is never a problem. */
static void judge(tally_straggler_finder *finder, uint32_t number) {
    timed_section *section = &finder->sections[number];
    int64_t passed = finder->step_count - section->last_step_count;
    section->row.is_given = false;
    section->last_step_count = finder->step_count;
    if (!passed)
        return;
    weaken(finder, section, passed - 1, IF_NONE_IS_SLOW);
    int rank = clearly_slowest(&section->row, finder->time - finder->time_of_last_step);
    stretch *open = &section->open;
    if (rank == TALLY_NO_RANK || rank != open->rank)
        weaken(finder, section, 1, rank == TALLY_NO_RANK ? IF_NONE_IS_SLOW : IF_ANOTHER_IS_SLOW);
    if (rank != TALLY_NO_RANK && open->score == 0)
        *open = (stretch){.section = number, .rank = rank, .first_step = finder->step};
    if (rank == TALLY_NO_RANK || rank != open->rank)
        return;
    open->score++;
    open->step_count++;
    open->slow_count++;
    open->last_step = finder->step;
    open->own_seconds += section->row.max;
    open->fastest_seconds += section->row.min;
    if (open->score > section->best.score)
        section->best = *open;
}

void tally_stragglers_add_row(tally_straggler_finder *finder, const tally_row *row) {
    if (!finder->step_count || row->step != finder->step) {
        finder->time_of_last_step = finder->step_count++ ? finder->time : NAN;
        finder->step = row->step;
    }
    finder->time = row->wall_time;
    bool has_times = false;
    for (const tally_point *point = row->points; point != tally_points_end(row); point++) {
        if (!TALLY_EXTEND(finder->series, finder->series_count, finder->series_capacity,
                          (size_t)point->series + 1, 0)) {
            finder->failed = true;
            return;
        }
        timed_series *series = &finder->series[point->series];
        if (series->role == UNSEEN)
            finder->failed |= !classify(finder, point->name, series);
        if (series->role != NONE)
            add_time(&finder->sections[series->section].row, series, tally_to_double(point->value));
        has_times |= series->role != NONE;
    }
    for (size_t i = 0; has_times && i < row->count; i++) {
        const timed_series *series = &finder->series[row->points[i].series];
        if (series->role != NONE && finder->sections[series->section].row.is_given)
            judge(finder, series->section);
    }
}

static bool is_finding(const tally_straggler_finder *finder, const stretch *found) {
    return found->score >= LOWEST_BAR + 2 * log((double)finder->step_count);
}

static double delay_of(const stretch *found) {
    return (found->own_seconds - found->fastest_seconds) / (double)found->slow_count;
}

/* Another rank's delay that would explain this one as a wait, or NULL. The times alone cannot tell
 * which of the two is the cause. */
static const stretch *awaited(const tally_straggler_finder *finder, const stretch *found) {
    for (size_t i = 0; i < finder->stretch_count; i++) {
        const stretch *other = &finder->stretches[i];
        if (other->rank != found->rank && other->section != found->section &&
            other->first_step <= found->last_step && found->first_step <= other->last_step &&
            is_finding(finder, other) && 2 * delay_of(other) >= delay_of(found))
            return other;
    }
    return NULL;
}

void tally_stragglers_report(tally_straggler_finder *finder, tally_choice choice,
                             tally_problems *problems) {
    for (size_t i = 0; i < finder->section_count; i++)
        end_stretch(finder, &finder->sections[i]);
    for (size_t i = 0; i < finder->stretch_count; i++) {
        const stretch *found = &finder->stretches[i];
        const char *name = finder->names.texts[found->section];
        if (!is_finding(finder, found) || !tally_is_kept(choice, name))
            continue;
        const stretch *other = awaited(finder, found);
        char doubt[96] = "";
        if (other)
            snprintf(doubt, sizeof doubt,
                     "; if that section holds a collective, it may only have waited for rank %d",
                     other->rank);
        double count = (double)found->slow_count;
        tally_problem *added = tally_problems_add(
            problems, TALLY_PROBLEM_STRAGGLER, name, &found->first_step,
            "rank %d was the slowest in \"%s\" at %.0f%% of the steps from %lld to %lld: it took "
            "%s s, and the fastest rank %s s%s",
            found->rank, name, floor(100 * count / (double)found->step_count),
            (long long)found->first_step, (long long)found->last_step,
            tally_rounded(found->own_seconds / count, 3).text,
            tally_rounded(found->fastest_seconds / count, 3).text, doubt);
        if (added)
            added->rank = found->rank;
    }
    problems->failed |= finder->failed;
}

void tally_stragglers_free(tally_straggler_finder *finder) {
    free(finder->series);
    tally_names_free(&finder->names);
    free(finder->sections);
    free(finder->stretches);
}
