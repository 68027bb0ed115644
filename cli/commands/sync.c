#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "commands/commands.h"
#include "files/handover.h"
#include "messages/progress.h"
#include "runs/source.h"
#include "runs/titles.h"
#include "sinks/sync.h"
#include "view/text/phrases.h"

static void on_warning(void *context, const char *message) {
    (void)context;
    notify("%s", message);
}

static void on_progress(void *context, const char *sink, int64_t rows, bool done) {
    if (!done) {
        progress_show(tally_phrased("sending: %s", tally_counted(rows, "row").text).text, -1);
        return;
    }
    ++*(size_t *)context;
    print(BOLD, "%s", sink);
    print(GOOD, " is up to date");
    if (rows)
        print(PLAIN, ": sent %s", tally_counted(rows, "row").text);
    end_line();
}

static void add_name(void *context, const tally_sink_state *state) {
    tally_buffer *names = context;
    tally_put_format(names, "%s%s", names->length ? ", " : "", state->name);
}

static void forget(const char *dir, const strings *sinks) {
    for (size_t index = 0; index < sinks->count; index++) {
        tally_error error;
        if (tally_forget_sink(dir, sinks->items[index], &error) != TALLY_OK) {
            tally_buffer names = {0};
            if (error.status != TALLY_INVALID || tally_list_sinks(dir, add_name, &names, NULL))
                fail("%s", error.message);
            fail("%s; it has %s", error.message, names.length ? text_of(&names) : "none");
        }
        print(BOLD, "%s", sinks->items[index]);
        print(PLAIN, " is forgotten\n");
    }
}

/* `status` is the exit status that the other sinks have earned. */
static _Noreturn void continue_in_python(const char *dir, const tally_names *sinks, int status) {
    static strings words;
    strings_add(&words, dir);
    strings_add(&words, tally_exact(tally_int(status)).text);
    for (size_t index = 0; index < sinks->count; index++)
        strings_add(&words, sinks->texts[index]);
    /* What follows a colon may be an address with a password in it. */
    const char *first = sinks->texts[0];
    hand_over(tally_phrased("this %.*s sink", (int)strcspn(first, ":"), first).text, "sync",
              &words);
}

static void catch_up(const char *dir, const strings *sinks) {
    size_t done_count = 0;
    tally_sync_options options = {.size = sizeof options,
                                  .sinks = (const char *const *)sinks->items,
                                  .sink_count = sinks->count,
                                  .context = &done_count,
                                  .on_warning = on_warning,
                                  .on_progress = on_progress};
    tally_error error;
    static tally_names for_python;
    tally_status status = tally_sync_without_python(dir, &options, &for_python, &error);
    if (for_python.count && status == TALLY_IO)
        notify("%s", error.message);
    else
        require_ok(status, &error);
    if (for_python.count)
        continue_in_python(dir, &for_python, status == TALLY_OK ? EXIT_CLEAN : EXIT_TROUBLE);
    if (!done_count)
        notify("%s has no sinks; add one with --to, such as --to tensorboard", dir);
}

static int synchronize(const arguments *given) {
    const strings *sinks = option_values(given, "to"), *unwanted = option_values(given, "forget");
    char *dir = allocated(tally_folder_of(given->operands.items[0]));
    source run = source_open(dir);
    const char *format = source_info(&run).format;
    if (strcmp(format, "runlog") != 0)
        fail("%s holds %s files, and sinks follow a run log; make one with steptally import", dir,
             format_title(format));
    source_close(&run);
    forget(dir, unwanted);
    if (sinks->count || !unwanted->count)
        catch_up(dir, sinks);
    free(dir);
    return EXIT_CLEAN;
}

const command SYNC_COMMAND = {
    .name = "sync",
    .operands = "DIR",
    .summary = "Bring a run's sinks up to date, or add one",
    .details = "For a job that had no network, or ended before its sinks caught up. Each sink\n"
               "goes on from where it stopped. Give --to once for each sink.\n",
    .examples = "  steptally sync runs/digits\n"
                "  steptally sync runs/digits --to mlflow:http://localhost:5000\n",
    .options = {{"to", 0, "SINK", "tensorboard, csv, jsonl, mlflow[:URI] or wandb[:PROJECT]"},
                {"forget", 0, "SINK", "Stop syncing and checking this sink; repeatable"}},
    .run = synchronize};
