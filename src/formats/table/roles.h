/* Which names stand for a row's step, epoch and wall time, and for a table with a line a point. */
#ifndef TALLY_FORMATS_TABLE_ROLES_H
#define TALLY_FORMATS_TABLE_ROLES_H

#include "formats/text.h"

typedef enum tally_role {
    TALLY_ROLE_STEP,
    TALLY_ROLE_EPOCH,
    TALLY_ROLE_COUNT, /* It may stand in for the step, and is a series all the same. */
    TALLY_ROLE_TIME,
    TALLY_ROLE_NAME, /* Its text names the series of the line's value. */
    TALLY_ROLE_VALUE,
    TALLY_ROLE_SERIES, /* Also the count of those above, which at most one column has. */
    TALLY_ROLE_LEFT_OUT,
    TALLY_ROLE_HABIT /* A setting, or what tells the kinds of line apart: see habits.h. */
} tally_role;

/* Of several columns that could have a role, the one of the lowest rank gets it. */
typedef struct tally_claim {
    tally_role role;
    unsigned rank;
    bool is_sure; /* Otherwise the name alone does not settle it: "time" may be a duration. */
} tally_claim;

/* In any letter case, and with any spaces, hyphens or underscores. */
tally_claim tally_claim_of(tally_text name);

#endif
