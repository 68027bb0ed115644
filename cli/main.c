/* The steptally program: finds the command and runs it.
 *
 * In every command, options may stand before or after the operands, "--" ends them, and a long one
 * cannot be abbreviated. In a glob, "*" also matches "/", and a name that matches nothing is an
 * error. Errors and notes on damage go to standard error, and after a note the command goes on with
 * what can be read. A closed pipe ends it quietly, by SIGPIPE.
 *
 * show, tail, check and export stream the run, so their memory grows with the series and not with
 * the points. plot keeps the points that it draws, and past 32 MB moves them to a nameless file. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "messages/progress.h"
#include "steptally/types.h"

static const command *const COMMANDS[] = {&LS_COMMAND,     &SHOW_COMMAND,    &TAIL_COMMAND,
                                          &PLOT_COMMAND,   &COMPARE_COMMAND, &CHECK_COMMAND,
                                          &REPORT_COMMAND, &SERVE_COMMAND,   &EXPORT_COMMAND,
                                          &IMPORT_COMMAND, &SYNC_COMMAND};

static void print_help(FILE *stream) {
    fputs("Usage: steptally COMMAND [arguments]\n\n"
          "Looks at training runs, live or finished: steptally's run logs, TensorBoard\n"
          "event files, CSV and JSONL tables, W&B's runs and MLflow's file store.\n\n"
          "Commands:\n",
          stream);
    for (size_t index = 0; index < COUNT_OF(COMMANDS); index++)
        fprintf(stream, "  %-9s %s\n", COMMANDS[index]->name, COMMANDS[index]->summary);
    fputs("\nOptions:\n"
          "  -h, --help     Print this help; after a command, that command's\n"
          "  -V, --version  Print the version\n\n"
          "Examples:\n"
          "  steptally show runs/digits\n"
          "  steptally plot runs/* train/loss --smooth 0.9\n",
          stream);
}

static const command *find_command(const char *word) {
    const char *names[COUNT_OF(COMMANDS)];
    for (size_t index = 0; index < COUNT_OF(COMMANDS); index++) {
        names[index] = COMMANDS[index]->name;
        if (strcmp(word, names[index]) == 0)
            return COMMANDS[index];
    }
    if (access(word, F_OK) == 0)
        fail("a command comes first, as in: steptally show %s", word);
    return COMMANDS[choose("command", word, names, COUNT_OF(names))];
}

static int run(int count, char **words) {
    if (!count) {
        print_help(stderr);
        return EXIT_TROUBLE;
    }
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "-V") == 0) {
        printf("steptally %s\n", tally_version());
        return EXIT_CLEAN;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
        strcmp(words[0], "help") == 0) {
        if (count > 1 && words[1][0] != '-')
            print_command_help(find_command(words[1]));
        else
            print_help(stdout);
        return EXIT_CLEAN;
    }
    const command *chosen = find_command(words[0]);
    return chosen->run(parse_arguments(chosen, count, words));
}

int main(int count, char **words) {
    /* A closed pipe ends the program quietly, whatever its parent chose for itself. */
    signal(SIGPIPE, SIG_DFL);
    /* A limit on file sizes is then a failed write, after which we can tidy up. */
    signal(SIGXFSZ, SIG_IGN);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    int status = run(count - 1, words + 1);
    progress_clear();
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
    return status;
}
