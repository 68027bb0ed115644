#include "base/secrets.h"

#include <string.h>

#define MASK "***"

enum { HUB_TOKEN_CHARACTERS = 30, LONGEST_NAME_IN_TEXT = 64 };

/* Those of <ctype.h> follow the job's locale. */
static bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
static bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
static bool is_letter(char c) { return is_upper(c) || is_lower(c); }
static bool is_alphanumeric(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }
static bool is_among(char c, const char *set) { return c && strchr(set, c); }

/* After `word`, which is in lower case, if the text starts with it in any case; else NULL. */
static const char *after(const char *at, const char *end, const char *word, size_t length) {
    for (size_t i = 0; i < length; i++, at++)
        if (at == end || (is_upper(*at) ? *at - 'A' + 'a' : *at) != word[i])
            return NULL;
    return at;
}

#define AFTER(at, end, word) after(at, end, word, sizeof(word) - 1)

/* ---- Names ---- */

/* Lists of words, each of which a space ends. */
#define SECRET_WORDS                                                                               \
    "secret secrets password passwords passwd passwds passphrase pwd credential credentials auth " \
    "authorization cookie cookies webhook "
#define KEY_OWNERS "api access account encryption hf hub license private signing wandb "
#define KEY_WORDS "key keys token tokens "
/* A language model's settings are full of tokens that are only parts of its vocabulary. */
#define VOCABULARY "audio bos cls eos eot image mask pad sep start stop unk video "

typedef struct word {
    const char *at, *end;
} word;

/* The word that follows `from`, or an empty one. "AWSAccessKey" and "aws_access_key" have three. */
static word next_word(const char *from, const char *end) {
    while (from < end && !is_letter(*from))
        from++;
    const char *at = from;
    while (at < end && is_upper(*at))
        at++;
    if (at - from > 1 && at < end && is_lower(*at))
        return (word){from, at - 1};
    while (at < end && is_lower(*at))
        at++;
    return (word){from, at};
}

static bool is_in(word text, const char *list) {
    for (size_t length; (length = strcspn(list, " ")); list += length + 1)
        if (after(text.at, text.end, list, length) == text.end)
            return true;
    return false;
}

/* As "apikey". */
static bool is_owner_and_key(word text) {
    const char *list = KEY_OWNERS;
    for (size_t length; (length = strcspn(list, " ")); list += length + 1) {
        const char *rest = after(text.at, text.end, list, length);
        if (rest && is_in((word){rest, text.end}, KEY_WORDS))
            return true;
    }
    return false;
}

tally_secrecy tally_secrecy_of(const char *name, size_t length) {
    const char *end = name + length;
    word last = {name, name};
    size_t count = 0;
    bool is_vocabulary = false;
    for (word now; (now = next_word(last.end, end)).at < end; last = now, count++) {
        if (is_in(now, SECRET_WORDS) || is_owner_and_key(now) ||
            (is_in(now, KEY_WORDS) && is_in(last, KEY_OWNERS)) ||
            (is_in(now, "string ") && is_in(last, "connection ")))
            return TALLY_SECRET;
        is_vocabulary |= AFTER(now.at, now.end, "token") && is_in(last, VOCABULARY);
    }
    bool is_token = last.end - last.at >= 5 && AFTER(last.end - 5, last.end, "token");
    return (is_token && !is_vocabulary) || (count == 1 && is_in(last, "key "))
               ? TALLY_SECRET_UNLESS_NUMBER
               : TALLY_NOT_SECRET;
}

/* ---- Text ---- */

typedef struct text_span {
    const char *start, *end;
    bool has_escapes; /* It is a key's level or a JSON string, where no escape may be split. */
} text_span;

/* The character at `*at`, which moves past it. 0 at the end. */
static char take(const text_span *text, const char **at) {
    if (*at >= text->end)
        return 0;
    char c = *(*at)++;
    if (c != '\\' || !text->has_escapes || *at == text->end)
        return c;
    c = *(*at)++;
    return is_among(c, "nrtf") ? ' ' : c;
}

/* Passes the characters that are in `set`, or else those that are not. */
static const char *skip(const text_span *text, const char *at, const char *set, bool are_in) {
    for (const char *next = at; at < text->end && is_among(take(text, &next), set) == are_in;)
        at = next;
    return at;
}

#define SPACES " \t\n\v\f\r"

/* Each of the next three finds a secret whose sign starts at `at`, or gives an empty word. */

static word find_user_of_url(const text_span *text, const char *at) {
    for (const char *sign = "://"; *sign; sign++)
        if (take(text, &at) != *sign)
            return (word){0};
    const char *end = skip(text, at, "/" SPACES, false);
    const char *mark = memrchr(at, '@', (size_t)(end - at));
    /* A config event cuts a long value short, perhaps before the "@". */
    if (!mark)
        mark = memmem(at, (size_t)(end - at), "...", 3);
    return mark ? (word){at, mark} : (word){0};
}

static word find_hub_token(const text_span *text, const char *at, bool starts_word) {
    const char *body = starts_word ? AFTER(at, text->end, "hf_") : NULL, *end = body;
    while (end && end < text->end && is_alphanumeric(*end))
        end++;
    return body && end - body >= HUB_TOKEN_CHARACTERS ? (word){at, end} : (word){0};
}

/* Past a name that tells of a secret, or NULL. */
static const char *after_name(const text_span *text, const char *at, bool starts_word) {
    static const char *const names[] = {"secret", "password", "api_key", "apikey", "signature"};
    const char *end = NULL;
    for (size_t i = 0; !end && i < sizeof names / sizeof *names; i++)
        end = after(at, text->end, names[i], strlen(names[i]));
    if (!end && starts_word)
        end = AFTER(at, text->end, "sig");
    if (end || !(end = AFTER(at, text->end, "token")))
        return end;
    while (at > text->start && end - at < LONGEST_NAME_IN_TEXT &&
           (is_letter(at[-1]) || is_among(at[-1], "_-")))
        at--;
    return tally_secrecy_of(at, (size_t)(end - at)) ? end : NULL;
}

/* As in password=a, token = 'a' and "secret": "a". */
static word find_named_value(const text_span *text, const char *at, bool starts_word) {
    const char *name_end = after_name(text, at, starts_word);
    if (!name_end)
        return (word){0};
    at = name_end;
    bool is_quoted = is_among(take(text, &at), "\"'");
    at = skip(text, is_quoted ? at : name_end, SPACES, true);
    if (!is_among(take(text, &at), is_quoted ? "=:" : "="))
        return (word){0};
    const char *value = at = skip(text, at, SPACES, true);
    const char quote[] = {take(text, &at), 0};
    if (is_among(*quote, "\"'")) {
        at = skip(text, at, quote, false);
        if (take(text, &at))
            return (word){value, at};
    }
    return (word){value, skip(text, value, "&,;)" SPACES, false)};
}

static void put_masked(tally_buffer *out, text_span text) {
    const char *copied = text.start;
    char previous = 0;
    for (const char *at = text.start; at < text.end;) {
        bool starts_word = !is_alphanumeric(previous) && previous != '_';
        word secret = *at == ':' ? find_user_of_url(&text, at) : (word){0};
        if (is_among(*at, "hH"))
            secret = find_hub_token(&text, at, starts_word);
        else if (is_among(*at, "aApPsStT"))
            secret = find_named_value(&text, at, starts_word);
        previous = take(&text, &at);
        if (secret.at == secret.end)
            continue;
        tally_put_bytes(out, copied, (size_t)(secret.at - copied));
        tally_put_text(out, MASK);
        at = copied = secret.end;
    }
    tally_put_bytes(out, copied, (size_t)(text.end - copied));
}

void tally_put_masked_text(tally_buffer *out, const char *text, size_t length) {
    put_masked(out, (text_span){text, text + length, false});
}

/* ---- JSON, which is not parsed: it may be cut short, and jansson may be missing ---- */

/* The first `stop` that no backslash escapes, or the text's end. */
static const char *find_unescaped(const char *at, char stop) {
    while (*at && *at != stop)
        at += *at == '\\' && at[1] ? 2 : 1;
    return at;
}

static const char *skip_spaces(const char *at) { return at + strspn(at, SPACES); }

static const char *end_of_json_value(const char *at) {
    for (size_t depth = 0; *at && (depth || !is_among(*at, ",]}")); at += *at != 0) {
        if (*at == '"')
            at = find_unescaped(at + 1, '"');
        else
            depth += (size_t)(is_among(*at, "[{") - is_among(*at, "]}"));
    }
    return at;
}

/* null, true and false only say whether there is a secret. */
static bool is_secret_json(const char *value, tally_secrecy secrecy) {
    return secrecy == TALLY_SECRET ? !is_among(*value, "ntf")
                                   : secrecy != TALLY_NOT_SECRET && is_among(*value, "\"[{");
}

static void put_masked_json(tally_buffer *out, const char *at) {
    while (*at) {
        tally_put_u8(out, (uint8_t)*at);
        if (*at++ != '"')
            continue;
        text_span string = {at, find_unescaped(at, '"'), true};
        put_masked(out, string);
        if (!*string.end)
            return;
        tally_put_u8(out, '"');
        at = string.end + 1;
        const char *colon = skip_spaces(at);
        if (*colon == ':' &&
            is_secret_json(skip_spaces(colon + 1),
                           tally_secrecy_of(string.start, (size_t)(string.end - string.start)))) {
            tally_put_text(out, ": \"" MASK "\"");
            at = end_of_json_value(colon + 1);
        }
    }
}

/* ---- Settings ---- */

tally_secrecy tally_put_masked_key(tally_buffer *out, const char *key, const char *end) {
    tally_secrecy most = TALLY_NOT_SECRET;
    for (text_span level = {key, key, true};; level.start = level.end + 1) {
        level.end = find_unescaped(level.start, '/');
        level.end = level.end < end ? level.end : end;
        tally_secrecy secrecy = tally_secrecy_of(level.start, (size_t)(level.end - level.start));
        most = secrecy > most ? secrecy : most;
        put_masked(out, level);
        if (level.end == end)
            return most;
        tally_put_u8(out, '/');
    }
}

bool tally_mask_setting(const tally_setting *setting, tally_buffer *space, tally_setting *masked) {
    tally_buffer_clear(space);
    tally_secrecy secrecy = tally_put_masked_key(space, setting->key, strchr(setting->key, 0));
    tally_put_u8(space, 0);
    size_t text = space->length;
    *masked = *setting;
    if (tally_setting_has_text(setting)
            ? secrecy != TALLY_NOT_SECRET
            : setting->kind == TALLY_SETTING_NUMBER && secrecy == TALLY_SECRET) {
        *masked = (tally_setting){.kind = TALLY_SETTING_TEXT, .number = tally_int(0)};
        tally_put_text(space, MASK);
    } else if (setting->kind == TALLY_SETTING_TEXT) {
        tally_put_masked_text(space, setting->text, strlen(setting->text));
    } else if (setting->kind == TALLY_SETTING_JSON) {
        put_masked_json(space, setting->text);
    }
    masked->key = tally_buffer_text(space);
    masked->text = masked->key && tally_setting_has_text(masked) ? masked->key + text : NULL;
    return masked->key;
}

static bool mask_all(const tally_config *config, tally_setting *masked, tally_buffer *texts) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer space = {0};
    for (size_t i = 0; i < config->count; i++) {
        if (!tally_mask_setting(&config->settings[i], &space, &masked[i]))
            return false;
        tally_put_bytes(texts, space.data, space.length + 1);
    }
    /* Only now do the texts stay where they are: a key and a value for each setting. */
    const char *at = tally_buffer_text(texts);
    for (size_t i = 0; at && i < config->count; i++) {
        masked[i].key = at;
        at += strlen(at) + 1;
        masked[i].text = masked[i].text ? at : NULL;
        at += strlen(at) + 1;
    }
    return at;
}

tally_status tally_mask_config(const tally_config *config, tally_config *masked,
                               tally_error *error) {
    TALLY_SCOPED(tally_buffer_free) tally_buffer texts = {0};
    tally_setting *settings = calloc(config->count + 1, sizeof *settings);
    tally_status status = settings && mask_all(config, settings, &texts)
                              ? tally_config_merge(masked, settings, config->count, error)
                              : tally_fail_memory(error);
    free(settings);
    return status;
}

/* The events of the first release have the key only in the message. */
void tally_put_masked_change(tally_buffer *out, const char *message) {
    const char *changed = strstr(message, " changed from "), *end = strchr(message, 0);
    const char *replaced = strstr(message, " was replaced; it was ");
    const char *rest = changed && (!replaced || changed < replaced) ? changed : replaced;
    if (tally_put_masked_key(out, message, rest ? rest : end) != TALLY_NOT_SECRET || !rest) {
        tally_put_text(out, rest ? " changed" : "");
        return;
    }
    /* A value is JSON, or text that is in quotes but has no escapes. One that is cut short may end
     * within a string, so the second value gets a fresh start. */
    TALLY_SCOPED(tally_buffer_free) tally_buffer part = {0}, masked = {0};
    for (const char *next; rest < end; rest = next) {
        next = strstr(rest, "... to ");
        next = next ? next + 3 : end;
        tally_buffer_clear(&part);
        tally_put_bytes(&part, rest, (size_t)(next - rest));
        if (tally_buffer_text(&part))
            put_masked_json(&masked, (const char *)part.data);
        out->failed |= part.failed;
    }
    const char *text = tally_buffer_text(&masked);
    if (text)
        tally_put_masked_text(out, text, masked.length);
    out->failed |= !text;
}
