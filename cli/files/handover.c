#include "files/handover.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "messages/progress.h"

/* Installing the package writes this script, with the package's interpreter in its first line. */
static const char SCRIPT[] = "steptally-python";

void hand_over(const char *purpose, const char *job, const strings *words) {
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        fail("cannot find the program's own folder: %s", strerror(errno));
    *strrchr(program, '/') = '\0';
    const char **all = (const char **)allocate(words->count + 3, sizeof *all);
    all[0] = formatted("%s/%s", program, SCRIPT);
    all[1] = job;
    for (size_t index = 0; index < words->count; index++)
        all[index + 2] = words->items[index];
    progress_clear();
    fflush(stdout);
    execv(all[0], (char *const *)all);
    fail("%s needs steptally's Python package, and cannot run %s: %s; install the package with "
         "\"pip install steptally\", and use the steptally program that comes with it",
         purpose, all[0], strerror(errno));
}
