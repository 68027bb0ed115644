#include "formats/table/date.h"

#include <math.h>

typedef struct calendar_day {
    int year;
    int month;
    int day;
    bool either_order; /* The month and the day may be the other way round. */
} calendar_day;

/* ---- Pieces ---- */

/* How many digits it took, up to `most`. */
static int take_number(tally_text *text, int most, int *number) {
    int count = 0;
    for (*number = 0; count < most && text->length && tally_is_digit(*text->at); count++) {
        *number = *number * 10 + (*text->at - '0');
        tally_text_drop(text, 1);
    }
    return count;
}

/* The character that it took, or 0. */
static char take_one_of(tally_text *text, const char *characters) {
    if (!text->length || !*text->at || !strchr(characters, *text->at))
        return 0;
    tally_text_drop(text, 1);
    return text->at[-1];
}

static void skip_all_of(tally_text *text, const char *characters) {
    while (take_one_of(text, characters))
        continue;
}

/* One of the names, whole or as its first three letters. Gives its place from 1, or 0. */
static int take_name(tally_text *text, const char *const *names, int count) {
    for (int i = 0; i < count; i++) {
        char brief[] = {names[i][0], names[i][1], names[i][2], 0};
        if (tally_text_take(text, names[i]) || tally_text_take(text, brief))
            return i + 1;
    }
    return 0;
}

static int take_month(tally_text *text) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    return take_name(text, months, 12);
}

static void skip_weekday(tally_text *text) {
    static const char *const days[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday"};
    if (take_name(text, days, 7))
        skip_all_of(text, ", ");
}

static bool take_year(tally_text *text, int *year) {
    int digits = take_number(text, 4, year);
    if (digits == 2)
        *year += *year < 69 ? 2000 : 1900;
    return digits == 2 || digits == 4;
}

/* ---- The day ---- */

/* Dec 25, 2026 */
static bool take_day_after_month(tally_text *text, calendar_day *date) {
    skip_all_of(text, ". ");
    if (!take_number(text, 2, &date->day))
        return false;
    skip_all_of(text, ", ");
    return take_year(text, &date->year);
}

/* 2026-12-25, 25.12.2026, 12/25/26 or 25 Dec 2026 */
static bool take_day(tally_text *text, calendar_day *date) {
    date->month = take_month(text);
    if (date->month)
        return take_day_after_month(text, date);
    int first, digits = take_number(text, 4, &first);
    char separator[] = {take_one_of(text, "-/. "), 0};
    if (!digits || digits == 3 || !*separator)
        return false;
    date->month = take_month(text);
    bool is_named = date->month;
    if ((!is_named && (*separator == ' ' || !take_number(text, 2, &date->month))) ||
        !take_one_of(text, separator))
        return false;
    if (digits == 4) {
        date->year = first;
        return take_number(text, 2, &date->day);
    }
    date->day = first;
    date->either_order = !is_named && *separator != '.';
    return take_year(text, &date->year);
}

/* NaN if there is no such day. */
static double days_since_1970(int year, int month, int day) {
    static const int days_before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < 1 || month < 1 || month > 12 || day < 1 ||
        day > days_before[month] - days_before[month - 1] + (leap && month == 2))
        return NAN;
    int past = year - 1, leap_days = past / 4 - past / 100 + past / 400, leap_days_to_1970 = 477;
    return (year - 1970) * 365 + leap_days - leap_days_to_1970 + days_before[month - 1] +
           (leap && month > 2) + day - 1;
}

/* ---- The time ---- */

static bool take_time(tally_text *text, int *seconds, double *fraction) {
    int hour, minute, second = 0, digits;
    if (!take_number(text, 2, &hour) || !take_one_of(text, ":") ||
        take_number(text, 2, &minute) != 2 ||
        (take_one_of(text, ":") && take_number(text, 2, &second) != 2))
        return false;
    if (take_one_of(text, ".,")) {
        *fraction = pow(10, take_number(text, 9, &digits));
        *fraction = digits / *fraction;
        skip_all_of(text, "0123456789");
    }
    skip_all_of(text, " ");
    tally_text_take(text, "\xE2\x80\xAF"); /* The narrow space that may come before PM. */
    if (tally_text_take(text, "pm"))
        hour = hour % 12 + 12;
    else if (tally_text_take(text, "am"))
        hour %= 12;
    *seconds = hour * 3600 + minute * 60 + second;
    return hour <= 24 && minute < 60 && second <= 60;
}

static bool take_zone(tally_text *text, int *seconds) {
    skip_all_of(text, " ");
    bool named =
        tally_text_take(text, "z") || tally_text_take(text, "utc") || tally_text_take(text, "gmt");
    tally_text rest = *text;
    char sign = take_one_of(&rest, "+-");
    int hours, minutes;
    if (!sign || !take_number(&rest, 2, &hours))
        return named;
    take_one_of(&rest, ":");
    take_number(&rest, 2, &minutes);
    *seconds -= (sign == '-' ? -1 : 1) * (hours * 3600 + minutes * 60);
    *text = rest;
    return true;
}

bool tally_scan_date(tally_text text, tally_date *date) {
    calendar_day day = {0};
    int seconds = 0;
    double fraction = 0;
    skip_weekday(&text);
    if (!take_day(&text, &day))
        return false;
    skip_all_of(&text, "Tt_, ");
    if (text.length && !take_time(&text, &seconds, &fraction))
        return false;
    date->has_zone = take_zone(&text, &seconds);
    double days = days_since_1970(day.year, day.month, day.day);
    double swapped = day.either_order ? days_since_1970(day.year, day.day, day.month) : days;
    date->day_first = days * 86400 + seconds + fraction;
    date->month_first = swapped * 86400 + seconds + fraction;
    return !text.length && !(isnan(days) && isnan(swapped));
}
