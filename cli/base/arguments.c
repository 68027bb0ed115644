#include "base/arguments.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/patterns.h"

enum { HELP_COLUMN = 24 };

static size_t count_options(const command *chosen) {
    size_t count = 0;
    while (count < MAX_OPTIONS && chosen->options[count].name)
        count++;
    return count;
}

static void print_option(const option *described) {
    int width = described->letter ? printf("  -%c, ", described->letter) : printf("      ");
    width += printf("--%s %s", described->name, described->value ? described->value : "");
    printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", described->help);
}

void print_command_help(const command *chosen) {
    printf("Usage: steptally %s %s [options]\n\n%s.\n%s\nOptions:\n", chosen->name,
           chosen->operands, chosen->summary, chosen->details);
    for (size_t index = 0; index < count_options(chosen); index++)
        print_option(&chosen->options[index]);
    print_option(&(option){"help", 'h', NULL, "Print this help"});
    printf("\nExamples:\n%s", chosen->examples);
}

static _Noreturn void end_with_help(const command *chosen) {
    print_command_help(chosen);
    exit(EXIT_CLEAN);
}

static _Noreturn void refuse_option(const command *chosen, const char *dashes, const char *typed) {
    strings names = {0};
    for (size_t index = 0; index < count_options(chosen); index++)
        strings_add(&names, chosen->options[index].name);
    const char *closest = closest_name(typed, &names);
    if (closest)
        fail("%s has no option %s%s; did you mean --%s?", chosen->name, dashes, typed, closest);
    fail("%s has no option %s%s; see steptally %s --help", chosen->name, dashes, typed,
         chosen->name);
}

/* `attached` is a value within the option's own word, or NULL. Gives how many more words it used.
 */
static int take_option(arguments *given, size_t index, const char *attached, const char *next) {
    const option *found = &given->command->options[index];
    if (!found->value && attached)
        fail("--%s takes no value", found->name);
    if (found->value && !attached && !next)
        fail("--%s needs a value: --%s %s", found->name, found->name, found->value);
    strings_add(&given->values[index], !found->value ? "" : attached ? attached : next);
    return found->value && !attached;
}

static int take_long(arguments *given, const char *word, const char *next) {
    size_t length = strcspn(word, "=");
    if (strcmp(word, "help") == 0)
        end_with_help(given->command);
    for (size_t index = 0; index < count_options(given->command); index++) {
        const char *name = given->command->options[index].name;
        if (strlen(name) == length && strncmp(name, word, length) == 0)
            return take_option(given, index, word[length] ? word + length + 1 : NULL, next);
    }
    refuse_option(given->command, "--", formatted("%.*s", (int)length, word));
}

static int take_letters(arguments *given, const char *word, const char *next) {
    const command *chosen = given->command;
    for (const char *at = word; *at; at++) {
        if (*at == 'h')
            end_with_help(chosen);
        size_t index = 0;
        while (index < count_options(chosen) && chosen->options[index].letter != *at)
            index++;
        if (index == count_options(chosen))
            refuse_option(chosen, "-", word);
        if (chosen->options[index].value)
            return take_option(given, index, at[1] ? at + 1 : NULL, next);
        take_option(given, index, NULL, next);
    }
    return 0;
}

arguments parse_arguments(const command *chosen, int count, char **words) {
    arguments given = {.command = chosen};
    bool options_ended = false;
    for (int index = 0; index < count; index++) {
        const char *word = words[index], *next = index + 1 < count ? words[index + 1] : NULL;
        if (options_ended || word[0] != '-' || !word[1])
            strings_add(&given.operands, word);
        else if (strcmp(word, "--") == 0)
            options_ended = true;
        else if (word[1] == '-')
            index += take_long(&given, word + 2, next);
        else
            index += take_letters(&given, word + 1, next);
    }
    size_t operands = given.operands.count;
    if (operands < chosen->least_operands || operands > chosen->most_operands)
        fail("%s takes %s, and was given %s; see steptally %s --help", chosen->name,
             chosen->operands, counted((int64_t)operands, "argument").text, chosen->name);
    return given;
}

void arguments_free(arguments *given) {
    strings_free(&given->operands);
    for (size_t index = 0; index < MAX_OPTIONS; index++)
        strings_free(&given->values[index]);
}

const strings *option_values(const arguments *given, const char *name) {
    size_t index = 0;
    while (strcmp(given->command->options[index].name, name) != 0) {
        index++;
        assert(index < count_options(given->command));
    }
    return &given->values[index];
}

bool option_is_set(const arguments *given, const char *name) {
    return option_values(given, name)->count > 0;
}

const char *option_text(const arguments *given, const char *name) {
    const strings *values = option_values(given, name);
    return values->count ? values->items[values->count - 1] : NULL;
}

double option_number(const arguments *given, const char *name, double fallback, double least,
                     double most) {
    const char *word = option_text(given, name);
    if (!word)
        return fallback;
    char *end;
    double number = strtod(word, &end);
    if (end == word || *end || !(number >= least && number <= most))
        fail("--%s takes a number from %s to %s, not \"%s\"", name, rounded(least, 9).text,
             rounded(most, 9).text, word);
    return number;
}

int64_t option_count(const arguments *given, const char *name, int64_t fallback, int64_t least,
                     int64_t most) {
    const char *word = option_text(given, name);
    if (!word)
        return fallback;
    char *end;
    errno = 0;
    int64_t number = strtoll(word, &end, 10);
    if (end == word || *end || errno || number < least || number > most)
        fail("--%s takes a whole number from %s to %s, not \"%s\"", name, grouped(least).text,
             grouped(most).text, word);
    return number;
}

size_t choose(const char *what, const char *word, const char *const *choices, size_t count) {
    for (size_t index = 0; index < count; index++)
        if (strcmp(word, choices[index]) == 0)
            return index;
    strings names = {0};
    text listed = {0};
    for (size_t index = 0; index < count; index++) {
        strings_add(&names, choices[index]);
        text_format(&listed, "%s%s",
                    !index              ? ""
                    : index + 1 < count ? ", "
                                        : " or ",
                    choices[index]);
    }
    const char *closest = closest_name(word, &names);
    if (closest)
        fail("there is no %s \"%s\"; did you mean \"%s\"?", what, word, closest);
    fail("there is no %s \"%s\"; choose %s", what, word, text_string(&listed));
}
