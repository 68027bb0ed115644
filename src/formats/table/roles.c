#include "formats/table/roles.h"

static const struct {
    const char *name;
    tally_role role;
    bool is_sure;
} known[] = {
    {"step", TALLY_ROLE_STEP, true},
    {"global_step", TALLY_ROLE_STEP, true},
    {"trainer/global_step", TALLY_ROLE_STEP, true},
    {"train/global_step", TALLY_ROLE_STEP, true},
    {"iteration", TALLY_ROLE_STEP, false},
    {"iter", TALLY_ROLE_STEP, false},
    {"steps", TALLY_ROLE_STEP, false},
    {"epoch", TALLY_ROLE_EPOCH, true},
    {"wall_time", TALLY_ROLE_TIME, true},
    {"timestamp", TALLY_ROLE_TIME, false},
    {"datetime", TALLY_ROLE_TIME, false},
    {"time", TALLY_ROLE_TIME, false},
    {"date", TALLY_ROLE_TIME, false},
    {"tag", TALLY_ROLE_NAME, false},
    {"metric", TALLY_ROLE_NAME, false},
    {"key", TALLY_ROLE_NAME, false},
    {"series", TALLY_ROLE_NAME, false},
    {"name", TALLY_ROLE_NAME, false},
    {"value", TALLY_ROLE_VALUE, false},
};

static bool is_filler(char character) {
    return character == '_' || character == '-' || character == ' ';
}

static bool resembles(tally_text name, const char *word) {
    for (size_t at = 0;; at++, word++) {
        while (at < name.length && is_filler(name.at[at]))
            at++;
        word += is_filler(*word);
        if (at == name.length || !*word)
            return at == name.length && !*word;
        if (tally_lower(name.at[at]) != *word)
            return false;
    }
}

tally_claim tally_claim_of(tally_text name) {
    for (unsigned i = 0; i < sizeof known / sizeof *known; i++) {
        if (!resembles(name, known[i].name))
            continue;
        bool is_exact =
            name.length == strlen(known[i].name) && !memcmp(name.at, known[i].name, name.length);
        return (tally_claim){known[i].role, 2 * i + !is_exact, known[i].is_sure};
    }
    return (tally_claim){TALLY_ROLE_SERIES, 0, false};
}
