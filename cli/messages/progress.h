/* A progress bar on standard error. It shows only on a terminal, and only once work is slow. */
#ifndef CLI_MESSAGES_PROGRESS_H
#define CLI_MESSAGES_PROGRESS_H

/* `fraction` runs from 0 to 1; a negative one is unknown. */
void progress_show(const char *activity, double fraction);
void progress_clear(void);

#endif
