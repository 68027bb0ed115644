/* Which parts of a config are secrets, and the config without them, for wherever it leaves the run
 * log. When memory is short, a buffer fails.
 *
 * They are masked at any depth, and in the messages of config events too. A comparison of runs
 * still shows that two secrets differ.
 *
 * A secret is:
 *
 * - all that is under a key with a word such as secret, password, credentials, auth, cookie or
 *   api_key, but not "author" or "text_key";
 * - what is not a number, under the key "key", one that ends in "token", or a well-known
 *   service's key: "slack_token" and "openai_key", but not "sort_key" or "eos_token";
 * - the value that any such name is given within a text or a list, as in "--wandb-api-key ***";
 * - a URL's user and password, a Hugging Face token, and the value after "sig=" or "signature=".
 *
 * Nulls and bools always stay. */
#ifndef TALLY_BASE_SECRETS_H
#define TALLY_BASE_SECRETS_H

#include "base/buffer.h"
#include "base/config.h"

typedef enum tally_secrecy {
    TALLY_NOT_SECRET,
    TALLY_SECRET_UNLESS_NUMBER, /* "token" may well be a count. */
    TALLY_SECRET
} tally_secrecy;

/* What one level of a key says of all that is below it. */
tally_secrecy tally_secrecy_of(const char *name, size_t length);

/* The text, with "***" for each secret that its form gives away, such as a URL's password. */
void tally_put_masked_text(tally_buffer *out, const char *text, size_t length);

/* Likewise a key, up to `end`. Gives the most that any of its levels says. */
tally_secrecy tally_put_masked_key(tally_buffer *out, const char *key, const char *end);

/* The setting, with "***" for each secret. Its texts are in `space`, which is cleared first. False
 * if memory is short. */
bool tally_mask_setting(const tally_setting *setting, tally_buffer *space, tally_setting *masked);

/* Fills an empty config with the masked settings. The caller frees it, also on failure. */
tally_status tally_mask_config(const tally_config *config, tally_config *masked,
                               tally_error *error);

/* The message of a "config" event, which quotes a setting's values, likewise. */
void tally_put_masked_change(tally_buffer *out, const char *message);

#endif
