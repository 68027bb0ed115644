#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "commands/commands.h"
#include "files/output.h"
#include "runs/source.h"
#include "terminal/terminal.h"

static const char *const FORMATS[] = {"csv", "jsonl", "tensorboard"};

static const char *choose_format(const char *named, const char *output) {
    if (named)
        return FORMATS[choose("format", named, FORMATS, COUNT_OF(FORMATS))];
    if (!output || is_stream(output))
        return "csv";
    if (strstr(output, "tfevents"))
        return "tensorboard";
    const char *extension = strrchr(output, '.');
    if (!extension || strchr(extension, '/') || strcasecmp(extension, ".csv") == 0)
        return "csv";
    if (strcasecmp(extension, ".jsonl") == 0 || strcasecmp(extension, ".ndjson") == 0)
        return "jsonl";
    fail("export writes no %s files; end the name in .csv or .jsonl, or give --format", extension);
}

static void export_to_stream(source *run, const char *format, const char *path) {
    FILE *stream = path ? tally_open_stream(path, "ae") : stdout;
    if (!stream)
        fail("cannot write %s: %s", path, strerror(errno));
    if (isatty(fileno(stream))) {
        if (strcmp(format, "tensorboard") == 0)
            fail("an event file is not text; give -o FOLDER, or redirect the output");
        /* The rows show the progress. */
        tally_reader_on_progress(run->reader, NULL, NULL);
        stream = open_inert_stream(stream);
    }
    tally_error error;
    require_ok(tally_export_stream(run->reader, format, stream, &error), &error);
    if (stream != stdout)
        fclose(stream);
}

static int export(const arguments *given) {
    const char *output = option_text(given, "output");
    const char *format = choose_format(option_text(given, "format"), output);
    bool force = option_is_set(given, "force");
    if (output && strcmp(output, "-") == 0)
        output = NULL;
    /* An event file may be given a folder, and then the library names it. */
    bool is_in_folder = output && strcmp(format, "tensorboard") == 0 && is_folder(output);
    char *inner =
        is_in_folder ? allocated(tally_path_join(output, TALLY_EXPORTED_EVENTS_NAME)) : NULL;
    check_output(inner ? inner : output, force, &given->operands);
    free(inner);
    source run = source_open(given->operands.items[0]);
    if (!output || is_stream(output)) {
        export_to_stream(&run, format, output);
    } else {
        tally_error error;
        hold_signals();
        release_signals(tally_export(run.reader, format, output, force, &error), &error);
    }
    source_close(&run);
    return EXIT_CLEAN;
}

const command EXPORT_COMMAND = {
    .name = "export",
    .operands = "PATH",
    .summary = "Write a run as CSV, JSONL or a TensorBoard event file",
    .details = "The CSV has the columns step, epoch and wall_time, then one for each series.\n",
    .examples = "  steptally export tb/run1 --format csv > run1.csv\n"
                "  steptally export runs/digits --format tensorboard -o tb/digits\n",
    .options = {{"format", 0, "FORMAT", "csv, jsonl or tensorboard; else as -o suggests, or csv"},
                {"output", 'o', "FILE", "Write here; for tensorboard, a folder will do"},
                {"force", 0, NULL, "Replace FILE if it exists"}},
    .run = export};
