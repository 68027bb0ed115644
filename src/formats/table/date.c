#include "formats/table/date.h"

#include <locale.h>
#include <math.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"

/* strptime is content with fewer digits than a field has, which would make a date of the version
 * 1.2.3. So the digits are counted here. Each function moves `*at` past what it takes. */
static bool take(const char **at, const char *format, struct tm *fields) {
    const char *end = strptime(*at, format, fields);
    if (end)
        *at = end;
    return end;
}

static bool take_year(const char **at, struct tm *day) {
    size_t digits = strspn(*at, DIGITS);
    return (digits == 2 || digits >= 4) && take(at, digits == 2 ? "%y" : "%Y", day);
}

/* Dec 25, 2026 or 2026-12-25, 25.12.2026, 12/25/26, 25 Dec 2026 */
static bool take_day(const char **at, bool month_first, struct tm *day) {
    size_t digits = strspn(*at, DIGITS);
    if (!digits && take(at, "%b", day)) {
        *at += strspn(*at, ". ");
        if (strspn(*at, DIGITS) == 3 || !take(at, "%d", day))
            return false;
        *at += strspn(*at, ", ");
        return take_year(at, day);
    }
    char mark = (*at)[digits];
    if (!digits || digits == 3 || !mark || !strchr("-/. ", mark))
        return false;
    char month = tally_is_digit((*at)[digits + 1]) ? 'm' : 'b';
    if (month == 'm' && mark == ' ')
        return false;
    if (digits == 4)
        return take(at, (char[]){'%', 'Y', mark, '%', month, mark, '%', 'd', 0}, day);
    bool swap = month_first && month == 'm' && mark != '.';
    char format[] = {'%', (char)(swap ? 'm' : 'd'), mark, '%', (char)(swap ? 'd' : month), mark, 0};
    return take(at, format, day) && take_year(at, day);
}

static bool take_time(const char **at, struct tm *time, double *fraction) {
    if (take(at, "24", time))
        time->tm_hour = 24;
    else if (!take(at, "%H", time))
        return false;
    if (**at != ':' || strspn(*at + 1, DIGITS) != 2 || !take(at, ":%M", time) ||
        (**at == ':' && (strspn(*at + 1, DIGITS) != 2 || !take(at, ":%S", time))))
        return false;
    if (**at == '.' || **at == ',') {
        double unit = 1;
        for (++*at; tally_is_digit(**at); ++*at)
            if (unit < 1e9) {
                *fraction = *fraction * 10 + (**at - '0');
                unit *= 10;
            }
        *fraction /= unit;
    }
    *at += strspn(*at, " ");
    take(at, "\xE2\x80\xAF", time); /* The narrow space that may come before PM. */
    bool is_pm = tally_lower(**at) == 'p';
    if (take(at, "%p", time))
        time->tm_hour = time->tm_hour % 12 + 12 * is_pm;
    return time->tm_sec <= 60;
}

/* %z would not take GMT+5:30, which is how browsers write it. */
static bool take_zone(const char **at, int *seconds_east) {
    *at += strspn(*at, " ");
    size_t name = !strncasecmp(*at, "utc", 3) || !strncasecmp(*at, "gmt", 3) ? 3
                  : tally_lower(**at) == 'z'                                 ? 1
                                                                             : 0;
    *at += name;
    struct tm offset = {0};
    int sign = **at == '-' ? -1 : 1;
    if (!take(at, sign < 0 ? "-%H" : "+%H", &offset))
        return name;
    *at += **at == ':';
    take(at, "%M", &offset);
    *seconds_east = sign * (offset.tm_hour * 3600 + offset.tm_min * 60);
    return true;
}

/* NaN if it is no date in that order. */
static double read_date(const char *at, bool month_first, bool *has_zone) {
    struct tm day = {0}, time = {0};
    double fraction = 0;
    int east = 0;
    if (!tally_is_digit(*at) && take(&at, "%a", &day))
        at += strspn(at, ", ");
    if (!take_day(&at, month_first, &day))
        return NAN;
    at += strspn(at, "Tt_, ");
    if (*at && !take_time(&at, &time, &fraction))
        return NAN;
    *has_zone = take_zone(&at, &east);
    int day_of_month = day.tm_mday;
    time_t midnight = timegm(&day); /* It makes 2 March of 30 February. */
    if (*at || day.tm_mday != day_of_month || day.tm_year + 1900 < 1)
        return NAN;
    int seconds = time.tm_hour * 3600 + time.tm_min * 60 + time.tm_sec - east;
    return (double)(midnight + seconds) + fraction;
}

bool tally_scan_date(tally_text text, tally_date *date) {
    char copy[128];
    if (text.length >= sizeof copy || memchr(text.at, 0, text.length))
        return false;
    *(char *)mempcpy(copy, text.at, text.length) = 0;
    if (!strpbrk(copy, DIGITS))
        return false;
    /* Names are English whatever the program's locale. This one is built in, so it cannot fail. */
    locale_t english = newlocale(LC_ALL_MASK, "C", NULL), former = uselocale(english);
    date->day_first = read_date(copy, false, &date->has_zone);
    bool year_first = strspn(copy, DIGITS) == 4;
    date->month_first = year_first ? date->day_first : read_date(copy, true, &date->has_zone);
    uselocale(former);
    freelocale(english);
    return !isnan(date->day_first) || !isnan(date->month_first);
}
