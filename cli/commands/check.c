#include "view/check/check.h"

#include "arguments/patterns.h"
#include "commands/commands.h"
#include "runs/source.h"
#include "terminal/terminal.h"
#include "text/json.h"
#include "view/text/phrases.h"

enum { KIND_WIDTH = 11, SHOWN_OF_A_KIND = 12 };

/* `kinds` are names parted by commas. */
static void ignore_kinds(tally_problems *list, const char *kinds) {
    const char *names[TALLY_PROBLEM_KINDS];
    for (int kind = 0; kind < TALLY_PROBLEM_KINDS; kind++)
        names[kind] = tally_problem_name(kind);
    char *words = duplicate(kinds);
    for (char *rest = words, *word; (word = strsep(&rest, ","));)
        list->ignored[choose("kind of problem", word, names, TALLY_PROBLEM_KINDS)] = true;
    free(words);
}

/* When a model diverges, hundreds of series turn NaN together, and the first ones tell why. */
static void print_problems(const tally_problems *list) {
    size_t counts[TALLY_PROBLEM_KINDS] = {0};
    for (size_t index = 0; index < list->count; index++) {
        const tally_problem *told = &list->items[index];
        size_t count = ++counts[told->kind];
        if (count <= SHOWN_OF_A_KIND) {
            print(told->kind <= TALLY_PROBLEM_NONFINITE ? BAD : DOUBTFUL, "%-*s", KIND_WIDTH,
                  tally_problem_name(told->kind));
            print_wrapped(PLAIN, told->message);
        } else if (index + 1 == list->count || told[1].kind != told->kind) {
            print_spaces(KIND_WIDTH);
            print(FAINT, "and %zu more, which --json lists\n", count - SHOWN_OF_A_KIND);
        }
    }
}

static void print_summary(const tally_checkup *found, const char *path) {
    print_problems(&found->problems);
    if (found->problems.count)
        end_line();
    char *summary = formatted("%s: %s in %s with %s", path,
                              found->problems.count
                                  ? tally_counted((int64_t)found->problems.count, "problem").text
                                  : "no problems",
                              tally_counted(found->row_count, "row").text,
                              tally_counted(found->point_count, "point").text);
    print_wrapped(found->problems.count ? BOLD : GOOD, summary);
    free(summary);
}

static void print_json(const tally_checkup *found, const char *path) {
    tally_json document = {0};
    tally_json_open(&document, NULL, '{');
    tally_json_string(&document, "path", path);
    tally_json_int(&document, "rows", found->row_count);
    tally_json_int(&document, "points", found->point_count);
    tally_json_add_problems(&document, &found->problems);
    tally_json_close(&document, '}');
    json_print(&document);
}

static int check(const arguments *given) {
    static tally_checkup found;
    selection chosen = {option_values(given, "metric"), option_values(given, "exclude")};
    found.choice = choice_of(&chosen);
    found.names_series = option_is_set(given, "metric");
    const strings *ignored = option_values(given, "ignore");
    for (size_t index = 0; index < ignored->count; index++)
        ignore_kinds(&found.problems, ignored->items[index]);
    found.stall_seconds = option_number(given, "stall", 0, 0.001, 1e8);
    source run = source_open(given->operands.items[0]);
    tally_error error;
    require_ok(tally_check_run(run.reader, run.path, &found, &error), &error);
    source_require_matches(&run, chosen.patterns);
    tally_run_info info = source_info(&run);
    for (size_t index = 0; index < info.note_count; index++)
        if (!tally_note_is_damage(&info.notes[index], info.state))
            notify("%s", info.notes[index].message);
    if (option_is_set(given, "json"))
        print_json(&found, run.path);
    else
        print_summary(&found, run.path);
    tally_reader_free(run.reader);
    return found.problems.count ? EXIT_FOUND : EXIT_CLEAN;
}

const command CHECK_COMMAND = {
    .name = "check",
    .operands = "PATH",
    .summary = "Look for damage, NaNs, divergence, stalls, slow ranks and more",
    .details = "The exit status is 0 without problems, 1 with any, and 2 if PATH cannot be read.\n"
               "Kinds: damage, missing, failed, nonfinite, divergence, spike, stall,\n"
               "straggler, backwards and sink.\n",
    .examples = "  steptally check runs/digits\n"
                "  steptally check runs/digits --ignore spike,stall || echo 'look at this run'\n",
    .options = {{"ignore", 'i', "KINDS", "Kinds of problem to pass over, parted by commas"},
                {"metric", 'm', "NAME", "Only these series: a name or a glob; repeatable"},
                {"exclude", 'x', "NAME", "Not these series; repeatable"},
                {"stall", 0, "SECONDS", "The pause between rows that counts as a stall"},
                {"json", 0, NULL, "Print JSON"}},
    .run = check};
