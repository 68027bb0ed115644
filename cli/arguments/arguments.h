/* A command's description, from which its arguments are parsed and its help is written. */
#ifndef CLI_ARGUMENTS_ARGUMENTS_H
#define CLI_ARGUMENTS_ARGUMENTS_H

#include <stdbool.h>
#include <stdint.h>

#include "text/text.h"

enum { MAX_OPTIONS = 12 };

typedef struct command_option {
    const char *name;  /* Without the dashes. */
    char letter;       /* The short form, or 0. */
    const char *value; /* What help calls its value; NULL for a flag. */
    const char *help;
} command_option;

typedef struct arguments arguments;

typedef struct command {
    const char *name;
    const char
        *operands; /* As help shows them: "A B" is two, "[A]" one or none, "A..." one or more. */
    const char *summary;
    const char *details;
    const char *examples;
    command_option options[MAX_OPTIONS];
    int (*run)(const arguments *given); /* Gives the exit status. */
} command;

struct arguments {
    const command *command;
    strings operands;
    strings values[MAX_OPTIONS]; /* By option, in the order given. */
};

/* words[0] is the command's name. Ends the program on a mistake, or after printing its help. */
const arguments *parse_arguments(const command *chosen, int count, char **words);
void print_command_help(const command *chosen);

/* `name` is one of the command's options. Where one value is wanted, the last one counts. */
const strings *option_values(const arguments *given, const char *name);
bool option_is_set(const arguments *given, const char *name);
const char *option_text(const arguments *given, const char *name); /* NULL if it is not set. */
double option_number(const arguments *given, const char *name, double fallback, double least,
                     double most);
int64_t option_count(const arguments *given, const char *name, int64_t fallback, int64_t least,
                     int64_t most);

/* The index of `word` in `choices`. If it is not there, the program ends with a suggestion. */
size_t choose(const char *what, const char *word, const char *const *choices, size_t count);

#endif
