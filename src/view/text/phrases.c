#include "view/text/phrases.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

static const double MINUTE = 60, HOUR = 3600, DAY = 86400;
/* Wall times come from files, and one this large is not a time. */
static const double LATEST_TIME = 1e11;

tally_phrase tally_phrased(const char *format, ...) {
    tally_phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

tally_phrase tally_grouped(int64_t number) {
    tally_phrase plain = tally_exact(tally_int(number)), result = {{0}};
    size_t length = strlen(plain.text);
    char *at = result.text;
    for (size_t index = 0; index < length; index++) {
        *at++ = plain.text[index];
        size_t left = length - 1 - index;
        if (left && left % 3 == 0 && plain.text[index] != '-')
            *at++ = ',';
    }
    return result;
}

tally_phrase tally_counted(int64_t count, const char *noun) {
    return tally_phrased("%s %s%s", tally_grouped(count).text, noun, count == 1 ? "" : "s");
}

tally_phrase tally_rounded(double number, int digits) {
    if (!isfinite(number))
        return tally_phrased("%s", isnan(number) ? "NaN" : number > 0 ? "inf" : "-inf");
    tally_phrase result = tally_phrased("%.*g", digits, number);
    char *exponent = strchr(result.text, 'e');
    if (!exponent)
        return result;
    *exponent = '\0';
    return tally_phrased("%se%ld", result.text, strtol(exponent + 1, NULL, 10));
}

tally_phrase tally_brief(tally_value value) {
    if (value.kind == TALLY_INT)
        return tally_grouped(value.as_int);
    double size = fabs(value.as_float);
    if (size >= 1e4 && size < 1e9)
        return tally_grouped(llround(value.as_float));
    return tally_rounded(value.as_float, size < 1e-3 || size >= 1e9 ? 3 : size < 1e-2 ? 4 : 5);
}

tally_phrase tally_exact(tally_value value) {
    tally_phrase result;
    tally_value_text(value, result.text);
    return result;
}

tally_phrase tally_duration(double seconds) {
    if (seconds < 9.95)
        return tally_phrased("%.1f s", seconds);
    seconds = round(fmin(seconds, LATEST_TIME));
    if (seconds < MINUTE)
        return tally_phrased("%.0f s", seconds);
    if (seconds < HOUR)
        return tally_phrased("%.0f min %.0f s", floor(seconds / MINUTE), fmod(seconds, MINUTE));
    if (seconds < DAY)
        return tally_phrased("%.0f h %.0f min", floor(seconds / HOUR),
                             floor(fmod(seconds, HOUR) / MINUTE));
    return tally_phrased("%.0f d %.0f h", floor(seconds / DAY), floor(fmod(seconds, DAY) / HOUR));
}

static tally_phrase local_time(double wall_time, const char *format) {
    tally_phrase result = {{0}};
    struct tm fields;
    if (wall_time > 0 && wall_time < LATEST_TIME &&
        localtime_r(&(time_t){(time_t)wall_time}, &fields))
        strftime(result.text, sizeof result.text, format, &fields);
    return result;
}

tally_phrase tally_time_of_day(double wall_time) { return local_time(wall_time, "%H:%M:%S"); }

tally_phrase tally_age(double wall_time) {
    double seconds = tally_wall_time() - wall_time;
    if (!(seconds > -MINUTE && seconds < 30 * DAY))
        return local_time(wall_time, "%Y-%m-%d");
    if (seconds < 2)
        return tally_phrased("just now");
    if (seconds < MINUTE)
        return tally_phrased("%.0f s ago", floor(seconds));
    if (seconds < HOUR)
        return tally_phrased("%.0f min ago", floor(seconds / MINUTE));
    if (seconds < 2 * DAY)
        return tally_phrased("%.0f h ago", floor(seconds / HOUR));
    return tally_phrased("%.0f days ago", floor(seconds / DAY));
}

bool tally_same_value(tally_value left, tally_value right) {
    if (isnan(tally_to_double(left)) || isnan(tally_to_double(right)))
        return isnan(tally_to_double(left)) && isnan(tally_to_double(right));
    return tally_compare_values(left, right) == 0;
}
