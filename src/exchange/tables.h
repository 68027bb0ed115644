/* Joining the tables that ranks give to a row under one name. */
#ifndef TALLY_EXCHANGE_TABLES_H
#define TALLY_EXCHANGE_TABLES_H

#include "base/attachments.h"

/* Puts the rows of each name's tables, in their order, into the first of them. It gets the columns
 * of all, with empty cells where a table lacked one. Tables that would so pass the limit on cells
 * stay apart. False if memory is short. */
bool tally_join_tables(tally_attachments *row);

#endif
