#include "arguments/arguments.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arguments/patterns.h"
#include "view/text/phrases.h"

enum { HELP_COLUMN = 24 };

static size_t count_options(const command *chosen) {
    size_t count = 0;
    while (count < MAX_OPTIONS && chosen->options[count].name)
        count++;
    return count;
}

/* --help follows the command's own. */
static const command_option *option_at(const command *chosen, size_t index) {
    static const command_option help = {"help", 'h', NULL, "Print this help"};
    return index < count_options(chosen) ? &chosen->options[index] : &help;
}

void print_command_help(const command *chosen) {
    printf("Usage: steptally %s %s [options]\n\n%s.\n%s\nOptions:\n", chosen->name,
           chosen->operands, chosen->summary, chosen->details);
    for (size_t index = 0; index <= count_options(chosen); index++) {
        const command_option *each = option_at(chosen, index);
        int width = each->letter ? printf("  -%c, ", each->letter) : printf("      ");
        width += printf("--%s %s", each->name, each->value ? each->value : "");
        printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", each->help);
    }
    printf("\nExamples:\n%s", chosen->examples);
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

/* What getopt_long gives for an option. */
static int code_of(const command *chosen, size_t index) {
    char letter = option_at(chosen, index)->letter;
    return letter ? letter : UCHAR_MAX + 1 + (int)index;
}

/* `result` is what getopt_long made of `word`. */
static void take_option(arguments *given, int result, const char *word) {
    const command *chosen = given->command;
    size_t count = count_options(chosen), index = 0;
    int code = result == '?' || result == ':' ? optopt : result;
    while (index <= count && code_of(chosen, index) != code)
        index++;
    const command_option *found = index <= count ? option_at(chosen, index) : NULL;
    /* An abbreviation is refused, since a later option could take its meaning away. */
    size_t length = strcspn(word + 2, "=");
    if (word[1] == '-' && (!found || strlen(found->name) != length))
        refuse_option(chosen, "--", formatted("%.*s", (int)length, word + 2));
    if (!found)
        refuse_option(chosen, "-", word + 1);
    if (result == '?')
        fail("--%s takes no value", found->name);
    if (result == ':')
        fail("--%s needs a value: --%s %s", found->name, found->name, found->value);
    if (index == count) {
        print_command_help(chosen);
        exit(EXIT_CLEAN);
    }
    strings_add(&given->values[index], found->value ? optarg : "");
}

const arguments *parse_arguments(const command *chosen, int count, char **words) {
    /* With "-", operands come back in their place, as 1, whatever POSIXLY_CORRECT says. With ":",
     * getopt_long leaves the messages to us. */
    char letters[2 * MAX_OPTIONS + 4] = "-:", *end = letters + 2;
    struct option names[MAX_OPTIONS + 2] = {{0}};
    for (size_t index = 0; index <= count_options(chosen); index++) {
        const command_option *each = option_at(chosen, index);
        names[index] = (struct option){each->name, each->value ? required_argument : no_argument,
                                       NULL, code_of(chosen, index)};
        if (each->letter)
            *end++ = each->letter;
        if (each->letter && each->value)
            *end++ = ':';
    }
    static arguments given;
    given.command = chosen;
    for (int at = optind, result; (result = getopt_long(count, words, letters, names, NULL)) != -1;
         at = optind) {
        if (result == 1)
            strings_add(&given.operands, optarg);
        else
            take_option(&given, result, words[at]);
    }
    while (optind < count)
        strings_add(&given.operands, words[optind++]);
    size_t operands = given.operands.count, least = chosen->operands[0] != '[';
    for (const char *at = chosen->operands; *at; at++)
        least += *at == ' ';
    size_t most = least + (chosen->operands[0] == '[');
    if (operands < least || (operands > most && !strstr(chosen->operands, "...")))
        fail("%s takes %s, and was given %s; see steptally %s --help", chosen->name,
             chosen->operands, tally_counted((int64_t)operands, "argument").text, chosen->name);
    return &given;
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
        fail("--%s takes a number from %s to %s, not \"%s\"", name, tally_rounded(least, 9).text,
             tally_rounded(most, 9).text, word);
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
        fail("--%s takes a whole number from %s to %s, not \"%s\"", name, tally_grouped(least).text,
             tally_grouped(most).text, word);
    return number;
}

size_t choose(const char *what, const char *word, const char *const *choices, size_t count) {
    for (size_t index = 0; index < count; index++)
        if (strcmp(word, choices[index]) == 0)
            return index;
    tally_buffer listed = {0};
    for (size_t index = 0; index < count; index++)
        tally_put_format(&listed, "%s%s",
                         !index              ? ""
                         : index + 1 < count ? ", "
                                             : " or ",
                         choices[index]);
    const char *closest = closest_name(word, &(strings){(char **)choices, count, 0});
    if (closest)
        fail("there is no %s \"%s\"; did you mean \"%s\"?", what, word, closest);
    fail("there is no %s \"%s\"; choose %s", what, word, text_of(&listed));
}
