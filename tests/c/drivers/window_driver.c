/* Works on windows as standard input says, for tests/python/reduce/test_exact.py.
 *
 * A command is a letter, the number of a window, and further numbers, all in hexadecimal. A value
 * is two numbers, its kind and its bits. Only `r` answers.
 *
 *   n window reducers            start anew        c window           clear
 *   a window value weight        add               p window later     append
 *   m window other               encode, merge     t window part      accumulate
 *   r window reducer order-bits  result, or "empty"
 *   s window portable skip count value-dtype weight-dtype weight      add samples; then come the
 *     values, weights and ids, each as a length in bytes (0 for none), a newline and the bytes */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "reduce/window_parts.h"

enum { WINDOW_COUNT = 16 };

static void require(bool condition) {
    if (!condition)
        abort();
}

static uint64_t read_number(void) {
    uint64_t number = 0;
    require(scanf("%" SCNx64, &number) == 1);
    return number;
}

static tally_value read_value(void) {
    tally_value value;
    value.kind = (tally_kind)read_number();
    value.as_int = (int64_t)read_number();
    return value;
}

static void *read_array(void) {
    size_t length = read_number();
    require(getchar() == '\n');
    if (!length)
        return NULL;
    void *bytes = malloc(length);
    require(bytes && fread(bytes, 1, length, stdin) == length);
    return bytes;
}

static void add(tally_window *window) {
    tally_value value = read_value();
    require(tally_window_add(window, value, read_value()));
}

static void add_samples(tally_window *window) {
    tally_vector_path paths[TALLY_MAX_VECTOR_PATHS];
    size_t path_count = tally_vector_paths(paths);
    tally_vector_path path = paths[(size_t)read_number() % path_count];
    bool skip_nonfinite = read_number();
    tally_samples samples = {.size = sizeof samples, .count = read_number()};
    samples.value_dtype = (tally_dtype)read_number();
    samples.weight_dtype = (tally_dtype)read_number();
    tally_value weight = read_value();
    samples.values = read_array();
    samples.weights = read_array();
    samples.ids = read_array();
    bool met = false;
    require(tally_window_add_samples_by(path, window, &samples, (tally_samples_form){0}, weight,
                                        skip_nonfinite, &met));
    free((void *)samples.values);
    free((void *)samples.weights);
    free((void *)samples.ids);
}

static void merge(tally_window *window, const tally_window *other) {
    if (tally_window_is_empty(other))
        return;
    tally_buffer bytes = {0};
    tally_window_encode(other, &bytes);
    tally_cursor in = tally_cursor_over(bytes.data, bytes.length);
    require(tally_window_combine(window, &in) == TALLY_OK && !tally_cursor_left(&in));
    tally_buffer_free(&bytes);
}

static void print_result(tally_window *window) {
    tally_reducer reducer = (tally_reducer)read_number();
    double order = tally_double_of(read_number());
    if (tally_window_is_empty(window)) {
        puts("empty");
    } else {
        tally_value result = tally_window_result(window, reducer, order);
        printf("%x %" PRIx64 "\n", (unsigned)result.kind, (uint64_t)result.as_int);
    }
    fflush(stdout);
}

static tally_window *read_window(tally_window *windows) {
    return &windows[read_number() % WINDOW_COUNT];
}

int main(void) {
    static tally_window windows[WINDOW_COUNT];
    char command;
    while (scanf(" %c", &command) == 1) {
        tally_window *window = read_window(windows);
        switch (command) {
        case 'n':
            tally_window_free(window);
            tally_window_init(window, (unsigned)read_number());
            break;
        case 'c':
            tally_window_clear(window);
            break;
        case 'a':
            add(window);
            break;
        case 's':
            add_samples(window);
            break;
        case 'p':
            require(tally_window_append(window, read_window(windows)));
            break;
        case 'm':
            merge(window, read_window(windows));
            break;
        case 't':
            require(tally_window_accumulate(window, read_window(windows)));
            break;
        default:
            require(command == 'r');
            print_result(window);
        }
    }
    return 0;
}
