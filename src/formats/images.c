#include "formats/images.h"

#include <math.h>

#include "base/library.h"

static const uint8_t png_signature[] = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};

/* ---- Telling what a file is ---- */

static uint32_t get_big_endian(tally_cursor *in, int bytes) {
    uint32_t number = 0;
    while (bytes--)
        number = number << 8 | tally_get_u8(in);
    return number;
}

/* Walks the segments up to a start of frame, which is any of C0 to CF but three. */
static void find_jpeg_size(tally_cursor in, tally_image *image) {
    while (tally_get_u8(&in) == 0xFF) {
        uint8_t marker = tally_get_u8(&in);
        while (marker == 0xFF)
            marker = tally_get_u8(&in);
        uint32_t length = get_big_endian(&in, 2);
        if (marker >> 4 == 0xC && marker != 0xC4 && marker != 0xC8 && marker != 0xCC) {
            tally_get_u8(&in);
            image->height = get_big_endian(&in, 2);
            image->width = get_big_endian(&in, 2);
            return;
        }
        tally_get_bytes(&in, length - 2);
    }
}

bool tally_describe_image(tally_image *image) {
    tally_cursor in = tally_cursor_over(image->data, image->length);
    image->width = image->height = 0;
    if (image->length >= sizeof png_signature &&
        memcmp(in.at, png_signature, sizeof png_signature) == 0) {
        image->type = "image/png";
        const uint8_t *start = tally_get_bytes(&in, 16);
        if (start && memcmp(start + 12, "IHDR", 4) == 0) {
            image->width = get_big_endian(&in, 4);
            image->height = get_big_endian(&in, 4);
        }
        return true;
    }
    if (get_big_endian(&in, 2) != 0xFFD8 || !tally_cursor_left(&in) || *in.at != 0xFF)
        return false;
    image->type = "image/jpeg";
    find_jpeg_size(in, image);
    return true;
}

/* ---- From pixels to bytes ---- */

enum { GRID_COLUMNS = 8 };

/* A float's byte is its value times `scale`, plus `shift`. */
typedef struct range {
    float scale, shift;
} range;

static float float_at(const tally_pixels *pixels, size_t index) {
    float value;
    memcpy(&value, (const char *)pixels->data + index * sizeof value, sizeof value);
    return value;
}

/* A model's output overshoots its range, so only what lies far outside 0 to 1 shows another. */
static range find_range(const tally_pixels *pixels) {
    size_t count = pixels->count * pixels->height * pixels->width * pixels->channels;
    float least = 0, greatest = 0;
    for (size_t i = 0; i < count; i++) {
        float value = float_at(pixels, i);
        value = isfinite(value) ? value : 0;
        least = value < least ? value : least;
        greatest = value > greatest ? value : greatest;
    }
    if (greatest > 8)
        return (range){1, 0};
    if (least < -0.5F && least >= -1.25F && greatest <= 1.25F)
        return (range){127.5F, 127.5F};
    return (range){255, 0};
}

static uint8_t byte_of(float value, range floats) {
    float scaled = value * floats.scale + floats.shift + 0.5F;
    return scaled >= 255 ? 255 : scaled > 0 ? (uint8_t)scaled : 0;
}

/* Writes one line of one image, with each pixel's channels together. */
static void put_line(uint8_t *out, const tally_pixels *pixels, range floats, size_t image,
                     size_t line) {
    size_t width = pixels->width, channels = pixels->channels, area = width * pixels->height;
    size_t stride = pixels->channels_first ? 1 : channels;
    for (size_t channel = 0; channel < channels; channel++) {
        size_t at = image * area * channels + line * width * stride +
                    channel * (pixels->channels_first ? area : 1);
        for (size_t x = 0; x < width; x++, at += stride)
            out[x * channels + channel] = pixels->type == TALLY_PIXELS_UINT8
                                              ? ((const uint8_t *)pixels->data)[at]
                                              : byte_of(float_at(pixels, at), floats);
    }
}

/* ---- PNG ---- */

typedef struct zlib {
    int (*compress2)(uint8_t *out, unsigned long *out_length, const uint8_t *in,
                     unsigned long length, int level);
    unsigned long (*compressBound)(unsigned long length);
    unsigned long (*crc32)(unsigned long crc, const uint8_t *bytes, unsigned length);
} zlib;

static tally_status load_zlib(zlib *functions, tally_error *error) {
    static const tally_symbol symbols[] = {{"compress2", offsetof(zlib, compress2)},
                                           {"compressBound", offsetof(zlib, compressBound)},
                                           {"crc32", offsetof(zlib, crc32)}};
    static const char *const files[] = {"libz.so.1", NULL};
    static const tally_library library = {files, "zlib1g (or zlib)", symbols,
                                          sizeof symbols / sizeof *symbols};
    return tally_library_load(&library, "an image from an array", functions, error);
}

typedef struct canvas {
    size_t width, height;
    size_t line_bytes; /* With the first, which names the line's filter. */
    uint8_t *lines;
} canvas;

/* Each line becomes its difference from the one above, which deflates well and costs little. */
static void draw(const canvas *to, const tally_pixels *pixels) {
    enum { FILTER_UP = 2 };
    range floats = pixels->type == TALLY_PIXELS_FLOAT32 ? find_range(pixels) : (range){0};
    for (size_t image = 0; image < pixels->count; image++) {
        uint8_t *corner = to->lines + image / GRID_COLUMNS * pixels->height * to->line_bytes + 1 +
                          image % GRID_COLUMNS * pixels->width * pixels->channels;
        for (size_t line = 0; line < pixels->height; line++)
            put_line(corner + line * to->line_bytes, pixels, floats, image, line);
    }
    size_t length = to->line_bytes;
    for (size_t line = to->height; --line;) {
        uint8_t *bytes = to->lines + line * length;
        const uint8_t *above = bytes - length;
        for (size_t i = 1; i < length; i++)
            bytes[i] -= above[i];
        bytes[0] = FILTER_UP;
    }
}

static void put_big_endian(tally_buffer *out, size_t number) {
    tally_put_u32(out, __builtin_bswap32((uint32_t)number));
}

static void put_chunk(tally_buffer *out, const zlib *z, const char *type, const void *bytes,
                      size_t count) {
    put_big_endian(out, count);
    size_t start = out->length;
    tally_put_text(out, type);
    tally_put_bytes(out, bytes, count);
    if (!out->failed)
        put_big_endian(out, z->crc32(0, out->data + start, (unsigned)(out->length - start)));
}

static void put_file(tally_buffer *out, const zlib *z, const canvas *drawn, unsigned channels,
                     tally_cursor deflated) {
    static const uint8_t colour_types[] = {[1] = 0, [2] = 4, [3] = 2, [4] = 6};
    uint32_t size[] = {__builtin_bswap32((uint32_t)drawn->width),
                       __builtin_bswap32((uint32_t)drawn->height)};
    uint8_t header[13] = {[8] = 8, [9] = colour_types[channels]};
    memcpy(header, size, sizeof size);
    tally_put_bytes(out, png_signature, sizeof png_signature);
    put_chunk(out, z, "IHDR", header, sizeof header);
    put_chunk(out, z, "IDAT", deflated.at, tally_cursor_left(&deflated));
    put_chunk(out, z, "IEND", NULL, 0);
}

tally_status tally_put_png(tally_buffer *out, const tally_pixels *pixels, tally_error *error) {
    enum { FASTEST = 1 }; /* Training waits for it. */
    zlib z;
    TALLY_TRY(load_zlib(&z, error));
    canvas to = {.width =
                     pixels->width * (pixels->count < GRID_COLUMNS ? pixels->count : GRID_COLUMNS),
                 .height = pixels->height * ((pixels->count + GRID_COLUMNS - 1) / GRID_COLUMNS)};
    to.line_bytes = 1 + to.width * pixels->channels;
    unsigned long size = to.height * to.line_bytes, length = z.compressBound(size);
    to.lines = calloc(size + length, 1);
    if (!to.lines)
        return tally_fail_memory(error);
    draw(&to, pixels);
    uint8_t *deflated = to.lines + size;
    if (z.compress2(deflated, &length, to.lines, size, FASTEST) == 0)
        put_file(out, &z, &to, pixels->channels, tally_cursor_over(deflated, length));
    else
        out->failed = true;
    free(to.lines);
    return out->failed ? tally_fail_memory(error) : TALLY_OK;
}
