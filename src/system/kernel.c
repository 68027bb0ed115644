#include "system/kernel.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

enum { MAX_FILE_BYTES = 16 << 20 };

void tally_kernel_free(tally_kernel *kernel) {
    tally_buffer_free(&kernel->path);
    tally_buffer_free(&kernel->text);
}

static const char *path_of(tally_kernel *kernel, const char *dir, const char *name,
                           const char *rest) {
    tally_buffer_clear(&kernel->path);
    tally_put_format(&kernel->path, "%s%s/%s%s", kernel->root, dir, name, rest);
    kernel->failed |= !tally_buffer_text(&kernel->path);
    return tally_buffer_text(&kernel->path);
}

char *tally_kernel_read(tally_kernel *kernel, const char *dir, const char *name) {
    const char *path = path_of(kernel, dir, name, "");
    tally_buffer_clear(&kernel->text);
    bool was_read = path &&
                    tally_read_file(path, MAX_FILE_BYTES, &kernel->text, NULL, NULL) == TALLY_OK &&
                    tally_buffer_text(&kernel->text);
    kernel->failed |= kernel->text.failed;
    return was_read ? (char *)kernel->text.data : "";
}

bool tally_kernel_is_device(tally_kernel *kernel, const char *dir, const char *name) {
    const char *path = path_of(kernel, dir, name, "/device");
    return path && !access(path, F_OK);
}

double tally_number_in_line(const char *text, int index) {
    for (text += strspn(text, " \t"); index--; text += strspn(text, " \t"))
        text += strcspn(text, " \t\n");
    return isdigit((unsigned char)*text) ? (double)strtoull(text, NULL, 10) : NAN;
}

double tally_number_after(const char *text, const char *key) {
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length)
        if ((at == text || isspace((unsigned char)at[-1])) &&
            (key[length - 1] == '=' || isblank((unsigned char)at[length])))
            return tally_number_in_line(at + length, 0);
    return NAN;
}
