/* From JSON to settings. It takes all that json_scanner.h does, such as a bare NaN. */
#ifndef TALLY_FORMATS_CONFIG_JSON_H
#define TALLY_FORMATS_CONFIG_JSON_H

#include "formats/settings.h"
#include "formats/text.h"

enum { TALLY_MAX_FOREIGN_SETTINGS = 100000 };

/* Appends one level of a key, with its escapes. The slash before it is for the caller to put. */
void tally_put_key_level(tally_buffer *key, tally_text level);

/* Lists the leaves of a value that has this key, or of an object if the key is empty. Merged in
 * order, a key's last value takes the place of all that it had before. A list is one leaf.
 * TALLY_FORMAT, with a message that names no file, if it is not JSON or is past a limit. */
tally_status tally_list_json(tally_setting_list *list, tally_text key, tally_text json,
                             tally_error *error);

#endif
