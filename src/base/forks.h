/* Telling a forked child from its parent, with no system call. */
#ifndef TALLY_BASE_FORKS_H
#define TALLY_BASE_FORKS_H

/* A number that stays the same within a process, and is another in each of its descendants. */
unsigned tally_fork_depth(void);

#endif
