#include "reduce/endings.h"

#include <stdio.h>
#include <string.h>

const char *tally_across_word(unsigned across) {
    static const char *const words[] = {"spread", "each", "mean_and_spread"};
    return words[across - TALLY_ACROSS_SPREAD];
}

tally_endings tally_endings_of(const tally_metric_options *options, int world_size) {
    if (options->across == TALLY_ACROSS_EACH)
        return (tally_endings){0, (uint32_t)world_size};
    if (options->across == TALLY_ACROSS_SPREAD)
        return (tally_endings){0, TALLY_ENDING_NONE};
    if (options->across == TALLY_ACROSS_MEAN_AND_SPREAD && options->sync_dist && world_size > 1)
        return (tally_endings){0, TALLY_ENDING_NONE + 1};
    return (tally_endings){TALLY_ENDING_NONE, 1};
}

char *tally_spell_ending(char *at, unsigned across, uint32_t ending) {
    static const char *const texts[] = {"/min", "/mean", "/max", "/min_rank", "/max_rank", ""};
    if (across == TALLY_ACROSS_EACH)
        return at + snprintf(at, sizeof "/rank4294967295", "/rank%u", ending);
    return stpcpy(at, texts[ending]);
}
