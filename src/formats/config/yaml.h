/* From YAML to JSON, through libyaml, which is loaded when it is first needed.
 *
 * Values are as PyYAML reads them, except that 1e-3 is a number, and keys, dates and 4:00:00
 * stay text. Under Python's tags a tuple becomes a list, a path or a class its name, a numpy
 * scalar its number, and any other object its fields or arguments. */
#ifndef TALLY_FORMATS_CONFIG_YAML_H
#define TALLY_FORMATS_CONFIG_YAML_H

#include "formats/text.h"

enum { TALLY_MAX_EXPANDED_BYTES = 16 << 20 };

/* Fills an empty buffer with JSON as tally_list_json takes it; it stays empty for no document. A
 * tag never makes anything run. TALLY_UNSUPPORTED if the build or the machine lacks libyaml, and
 * TALLY_FORMAT if it is not YAML or is past a limit. The messages name no file. */
tally_status tally_yaml_to_json(tally_text yaml, tally_buffer *json, tally_error *error);

#endif
