#include <stdlib.h>

#include "commands/commands.h"
#include "files/output.h"
#include "runs/source.h"
#include "runs/titles.h"
#include "steptally/sink.h"
#include "view/text/phrases.h"

static void add_option(void *context, const tally_sink_state *state) {
    tally_put_format(context, " --to %s", state->name);
}

static int import(const arguments *given) {
    const char *dir = given->operands.items[1];
    bool force = option_is_set(given, "force");
    char *run_log = formatted("%s/" TALLY_RUN_LOG_NAME, dir);
    check_output(run_log, force, &(strings){given->operands.items, 1, 0});
    free(run_log);
    source run = source_open(given->operands.items[0]);
    tally_buffer old_sinks = {0};
    if (force) /* It fails where there is no run log to replace. */
        tally_list_sinks(dir, add_option, &old_sinks, NULL);
    tally_error error;
    hold_signals();
    release_signals(tally_import(run.reader, dir, force, &error), &error);
    source_tell_notes(&run);
    tally_run_info info = source_info(&run);
    print(PLAIN, "Imported %s series from %s (%s) into %s\n",
          tally_grouped((int64_t)info.name_count).text, run.path, format_title(info.format), dir);
    if (old_sinks.length)
        notify("the sinks of %s still hold the run that was replaced; for this one, run "
               "steptally sync %s%s",
               dir, dir, text_of(&old_sinks));
    tally_buffer_free(&old_sinks);
    source_close(&run);
    return EXIT_CLEAN;
}

const command IMPORT_COMMAND = {
    .name = "import",
    .operands = "PATH DIR",
    .summary = "Turn another tool's log into a run log",
    .details = "DIR is made if it is missing, and gets the file run.tally.\n",
    .examples = "  steptally import lightning_logs/version_0 runs/baseline\n",
    .options = {{"force", 0, NULL, "Replace the run log in DIR, unless it is live"}},
    .run = import};
