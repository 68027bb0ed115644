#include "base/secrets.h"

#include <string.h>

#define MASK "***"

enum { HUB_TOKEN_CHARACTERS = 30 };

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
/* Most names that end in "key" choose a column, so only these make one a secret. */
#define SERVICES                                                                                   \
    "ai anthropic aws azure claude clearml cohere comet deepseek gcp gemini github gitlab google " \
    "groq huggingface kaggle mistral mlflow neptune openai openrouter slack ssh subscription "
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

/* As in "PGPASSWORD", where nothing parts the words. */
static bool ends_in(word text, const char *list) {
    for (size_t length; (length = strcspn(list, " ")); list += length + 1)
        if ((size_t)(text.end - text.at) >= length &&
            after(text.end - length, text.end, list, length))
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
    bool is_vocabulary = false, has_service = false;
    for (word now; (now = next_word(last.end, end)).at < end; last = now, count++) {
        if (is_in(now, SECRET_WORDS) || ends_in(now, "secret password apikey ") ||
            is_owner_and_key(now) || (is_in(now, KEY_WORDS) && is_in(last, KEY_OWNERS)) ||
            (is_in(now, "string ") && is_in(last, "connection ")))
            return TALLY_SECRET;
        is_vocabulary |= AFTER(now.at, now.end, "token") && is_in(last, VOCABULARY);
        has_service |= is_in(now, SERVICES);
    }
    bool is_token = ends_in(last, "token ") && !is_vocabulary;
    bool is_key = is_in(last, "key ") && (count == 1 || has_service);
    return is_token || is_key ? TALLY_SECRET_UNLESS_NUMBER : TALLY_NOT_SECRET;
}

static bool is_in_name(char c) { return is_alphanumeric(c) || is_among(c, "_-."); }

/* What a whole argument such as "--api-key" says of the next one. */
static tally_secrecy secrecy_of_flag(word text) {
    for (const char *at = text.at; at < text.end; at++)
        if (!is_in_name(*at))
            return TALLY_NOT_SECRET;
    return *text.at == '-' ? tally_secrecy_of(text.at, (size_t)(text.end - text.at))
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

/* Each "find" gives a secret whose sign is at the given place, or else an empty word. */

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

/* Past the sign in password=a, token = 'a' or "secret": "a", or NULL. */
static const char *after_assignment(const text_span *text, const char *name_end) {
    const char *at = name_end;
    bool is_quoted = is_among(take(text, &at), "\"'");
    at = skip(text, is_quoted ? at : name_end, SPACES, true);
    return is_among(take(text, &at), is_quoted ? "=:" : "=") ? skip(text, at, SPACES, true) : NULL;
}

/* At the value in --token a or '--token', 'a', or NULL if there is none, or another flag. */
static const char *after_flag(const text_span *text, const char *flag_end) {
    const char *at = flag_end;
    bool is_listed = is_among(take(text, &at), "\"'") && take(text, &at) == ',';
    const char *value = at = skip(text, is_listed ? at : flag_end, SPACES, true);
    char first = take(text, &at);
    if (is_among(first, "\"'"))
        first = take(text, &at);
    return value > flag_end && first != '-' ? value : NULL;
}

static word find_named_value(const text_span *text, word name) {
    const char *value = after_assignment(text, name.end);
    if (!value && *name.at == '-')
        value = after_flag(text, name.end);
    /* A signature is a secret in a URL, but as a key it describes a model. */
    if (!value ||
        !(tally_secrecy_of(name.at, (size_t)(name.end - name.at)) || is_in(name, "sig ") ||
          ends_in(name, "signature -sig .sig ")) ||
        AFTER(value, text->end, "\"" MASK "\""))
        return (word){0};
    const char *at = value;
    const char quote[] = {take(text, &at), 0};
    if (is_among(*quote, "\"'")) {
        at = skip(text, at, quote, false);
        if (take(text, &at))
            return (word){value, at};
    }
    return (word){value, skip(text, value, "&,;)" SPACES, false)};
}

static void put_masked(tally_buffer *out, text_span text) {
    const char *copied = text.start, *name = text.start;
    char previous = 0;
    for (const char *at = text.start; at < text.end;) {
        bool ends_name = !is_in_name(*at);
        word secret = {0};
        if (*at == ':')
            secret = find_user_of_url(&text, at);
        else if (is_among(*at, "hH"))
            secret = find_hub_token(&text, at, !is_alphanumeric(previous) && previous != '_');
        else if (ends_name && name < at)
            secret = find_named_value(&text, (word){name, at});
        previous = take(&text, &at);
        name = ends_name ? at : name;
        if (secret.at == secret.end)
            continue;
        tally_put_bytes(out, copied, (size_t)(secret.at - copied));
        tally_put_text(out, MASK);
        at = copied = name = secret.end;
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

/* Whether what follows a flag and a comma is its value, and not another flag or an object's key. */
static bool is_argument(const char *value) {
    if (*value != '"')
        return true;
    const char *end = find_unescaped(value + 1, '"');
    return value[1] != '-' && (!*end || *skip_spaces(end + 1) != ':');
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
        const char *sign = skip_spaces(at), *value = skip_spaces(sign + (*sign != 0));
        tally_secrecy secrecy = TALLY_NOT_SECRET;
        if (*sign == ':')
            secrecy = tally_secrecy_of(string.start, (size_t)(string.end - string.start));
        else if (*sign == ',' && is_argument(value))
            secrecy = secrecy_of_flag((word){string.start, string.end});
        if (is_secret_json(value, secrecy)) {
            tally_put_format(out, "%c \"" MASK "\"", *sign);
            at = end_of_json_value(value);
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
