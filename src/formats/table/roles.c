#include "formats/table/roles.h"

#include "formats/tools.h"

static bool is_filler(char character) {
    return character == '_' || character == '-' || character == ' ';
}

static bool resembles(tally_text name, const char *word) {
    for (size_t at = 0;; at++, word++) {
        while (at < name.length && is_filler(name.at[at]))
            at++;
        word += is_filler(*word);
        bool has_ended = !*word || *word == '?';
        if (at == name.length || has_ended)
            return at == name.length && has_ended;
        if (tally_lower(name.at[at]) != *word)
            return false;
    }
}

static const char *const *keys_for(const tally_tool *tool, tally_role role) {
    const char *const *keys[] = {tool->steps, tool->epochs, tool->counts,
                                 tool->times, tool->names,  tool->values};
    return keys[role];
}

tally_claim tally_claim_of(tally_text name) {
    unsigned rank = 0;
    for (const tally_tool *tool = tally_tools; tool < tally_tools + tally_tool_count; tool++) {
        for (tally_role role = 0; role < TALLY_ROLE_SERIES; role++) {
            for (const char *const *key = keys_for(tool, role); *key; key++, rank += 2) {
                if (!resembles(name, *key))
                    continue;
                size_t length = strcspn(*key, "?");
                bool is_exact = name.length == length && !memcmp(name.at, *key, length);
                return (tally_claim){role, rank + !is_exact, !(*key)[length]};
            }
        }
    }
    return (tally_claim){TALLY_ROLE_SERIES, 0, false};
}
