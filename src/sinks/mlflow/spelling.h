/* Which keys MLflow accepts, and how a name that it would refuse is spelled.
 *
 * Legal are ASCII letters and digits, "_-.:/", space, and the letters of the common scripts, up to
 * 250 characters (243 for a param) and 255 bytes between slashes. No level may be empty, "." or
 * "..".
 *
 * MLflow up to 2.15, and any on Windows, refuses a colon. At the first name that has one, the sink
 * tries a tag with a colon on the server. A key that an MLflow run already has never changes. */
#ifndef TALLY_SINKS_MLFLOW_SPELLING_H
#define TALLY_SINKS_MLFLOW_SPELLING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TALLY_MLFLOW_KEY_CHARACTERS = 250, TALLY_MLFLOW_KEY_SIZE = TALLY_MLFLOW_KEY_CHARACTERS + 1 };

/* Whether every store takes `key`, even with `reserve` more ASCII characters in front. */
bool tally_mlflow_is_legal(const char *key, size_t reserve);

/* A hash of a name. Keys on servers depend on it, so it must never change. */
uint64_t tally_mlflow_digest(const char *name);

/* A legal key: `name` with "_" for what is refused, and for "/" if `flat`; then "-" and the eight
 * hexadecimal digits of `suffix`. */
void tally_mlflow_respell(const char *name, uint32_t suffix, bool flat, size_t reserve,
                          char key[TALLY_MLFLOW_KEY_SIZE]);

#endif
