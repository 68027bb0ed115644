/* Reading the text files of /proc and /sys. Whatever is missing or makes no sense is NaN. */
#ifndef TALLY_SYSTEM_KERNEL_H
#define TALLY_SYSTEM_KERNEL_H

#include "base/buffer.h"

typedef struct tally_kernel {
    const char *root; /* In front of every path: "", or a folder that stands in for a machine. */
    tally_buffer path, text;
    bool failed; /* Memory was short, so a file that is there has passed for missing. */
} tally_kernel;

void tally_kernel_free(tally_kernel *kernel);

/* The file "<dir>/<name>", until the next read. It is "" if the file cannot be read. */
char *tally_kernel_read(tally_kernel *kernel, const char *dir, const char *name);

/* Whether a disk or a network interface, as a folder of /sys, is hardware and not built on some. */
bool tally_kernel_is_device(tally_kernel *kernel, const char *dir, const char *name);

/* The word with that index, from 0, in the line that `text` starts, as a whole number. */
double tally_number_in_line(const char *text, int index);

/* The number after the word `key`, or after a `key` that ends with "=". */
double tally_number_after(const char *text, const char *key);

/* Cuts the next line off `*text`. NULL at the end. */
static inline char *tally_next_line(char **text) { return strsep(text, "\n"); }

#endif
