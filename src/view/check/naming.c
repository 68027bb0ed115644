#include "view/check/naming.h"

#include "formats/text.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each of these gives the length of `name` without some ending, or `length` if it has none. */
static size_t without_ending(const char *name, size_t length, const char *const *endings) {
    for (; *endings; endings++) {
        size_t ending = strlen(*endings);
        if (length > ending && memcmp(name + length - ending, *endings, ending) == 0)
            return length - ending;
    }
    return length;
}

static size_t without_numbered(const char *name, size_t length, const char *word) {
    size_t stem = length;
    while (stem && strchr("0123456789.", name[stem - 1]))
        stem--;
    size_t bare = without_ending(name, stem, WORDS(word));
    return bare < stem && stem < length ? bare : length;
}

static size_t without_window(const char *name, size_t length) {
    return without_ending(name, length, WORDS("_step", "_epoch"));
}

static size_t without_across(const char *name, size_t length) {
    size_t bare = without_ending(name, length, WORDS("/min", "/mean", "/max"));
    return bare < length ? bare : without_numbered(name, length, "/rank");
}

static size_t without_reducer(const char *name, size_t length) {
    size_t bare = without_ending(
        name, length, WORDS("/mean", "/sum", "/min", "/max", "/last", "/std", "/total", "/rate"));
    return bare < length ? bare : without_numbered(name, length, "/p");
}

bool tally_is_a_rank(const char *series) {
    size_t length = without_window(series, strlen(series));
    return without_ending(series, length, WORDS("/min_rank", "/max_rank")) < length;
}

bool tally_is_time_or_load(const char *series) {
    if (strncmp(series, "system/", 7) != 0)
        return strncmp(series, "time/", 5) == 0;
    size_t length = without_across(series, strlen(series));
    return without_ending(series, length,
                          WORDS("_percent", "_mib", "_gib", "_mib_per_s", "_watts", "_celsius",
                                "/throttled")) < length;
}

bool tally_belongs_to_any(const char *series, const tally_names *metrics) {
    size_t whole = strlen(series), windowless = without_window(series, whole);
    size_t pooled = without_across(series, windowless);
    const size_t stems[] = {whole, windowless, pooled, without_reducer(series, windowless),
                            without_reducer(series, pooled)};
    for (size_t i = 0; i < sizeof stems / sizeof *stems; i++)
        if (tally_names_find(metrics, series, stems[i]) != TALLY_NO_NAME)
            return true;
    return false;
}

/* ---- Losses ---- */

static bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
static bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }

/* "val/boxLoss_2" becomes " val box loss ". The digit of "3d" stays, since a lone "d" is a word. */
static void spell_out(const char *name, char *words, size_t size) {
    size_t length = 0;
    words[length++] = ' ';
    for (const char *at = name; *at && length + 3 < size; at++) {
        bool is_letter = is_lower(*at) || is_upper(*at) ||
                         (tally_is_digit(*at) && (at[1] == 'd' || at[1] == 'D'));
        bool starts_word = is_upper(*at) && at > name && is_lower(at[-1]);
        if ((!is_letter || starts_word) && words[length - 1] != ' ')
            words[length++] = ' ';
        if (is_letter)
            words[length++] = tally_lower(*at);
    }
    memcpy(words + length, " ", 2);
}

static bool has_any(const char *words, const char *const *phrases) {
    while (*phrases && !strstr(words, *phrases))
        phrases++;
    return *phrases != NULL;
}

bool tally_is_loss(const char *name) {
    static const char *const LOSSES[] = {"loss ",  " losses ", " nll ",        " cross entropy ",
                                         " xent ", " ppl ",    " perplexity ", NULL};
    /* Facts about a loss, and the losses of a policy or an adversary, which rise in good health. */
    static const char *const OTHERS[] = {
        " scal",       " weight ",        " coef",    " count ",  " time ",
        " rank ",      " std ",           " kl ",     " policy ", " actor ",
        " critic ",    " value loss ",    " vf ",     " pg ",     " gloss ",
        " generator ", " discriminator ", " disc ",   " adv ",    " adversarial ",
        " gan ",       " g loss ",        " d loss ", " loss g ", " loss d ",
        NULL};
    char words[512];
    spell_out(name, words, sizeof words);
    return has_any(words, LOSSES) && !has_any(words, OTHERS);
}
