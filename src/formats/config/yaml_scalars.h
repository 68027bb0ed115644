/* What YAML's scalars stand for, as JSON. When memory is short, `out` fails. */
#ifndef TALLY_FORMATS_CONFIG_YAML_SCALARS_H
#define TALLY_FORMATS_CONFIG_YAML_SCALARS_H

#include "base/buffer.h"

/* One without quotes: as PyYAML reads it, except that 1e-3 is a number, as in YAML 1.2. */
void tally_yaml_put_plain(tally_buffer *out, const char *text);

/* The number that numpy pickled as a type such as "f8" and bytes in base64. False, with nothing
 * put, for any other type. */
bool tally_yaml_put_numpy(tally_buffer *out, const char *type, const char *base64);

#endif
