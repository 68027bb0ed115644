/* GPU memory through the C interface, with the stand-in of faults/gpus.c as the driver. */
#include <dlfcn.h>

#include "support/logging.h"
#include "support/testing.h"

static const int *nvml_users;
static int warning_count;

static void count_warning(void *context, const char *message) {
    (void)context;
    warning_count += strstr(message, "GPU memory") != NULL;
}

/* Once they are loaded, the library finds them by their names alone. */
static int load_stand_ins(void **state) {
    (void)state;
    void *nvml = dlopen(GPUS_DIR "/libnvidia-ml.so.1", RTLD_NOW);
    nvml_users = nvml ? dlsym(nvml, "fake_nvml_users") : NULL;
    return nvml_users && dlopen(GPUS_DIR "/libcuda.so.1", RTLD_NOW) ? 0 : -1;
}

static int open_run(void **state) {
    setenv("FAKE_VISIBLE", "201", 1);
    setenv("FAKE_ACTIVE", "21", 1);
    warning_count = 0;
    tally_run_options options = tally_run_defaults();
    options.on_warning = count_warning;
    return tally_run_open(&options, (tally_run **)state, NULL);
}

static int free_run(void **state) {
    tally_run_free(*state);
    return *nvml_users;
}

static void the_cards_in_use_are_logged_by_their_cuda_numbers(void **state) {
    tally_run *run = *state;
    tally_error error;
    assert_ok(tally_log_gpu_memory(run, TALLY_GPU_MEMORY_ALL, &error));
    assert_ok(tally_log_gpu_memory(run, TALLY_GPU_MEMORY_MIN_MAX, &error));
    assert_ok(tally_commit(run, NULL, &error));
    assert_latest(run, "gpu_memory/rank0/gpu0", tally_float(3000.25));
    assert_false(tally_latest(run, "gpu_memory/rank0/gpu1", &(tally_value){0}));
    assert_latest(run, "gpu_memory/rank0/gpu2", tally_float(2000.25));
    assert_latest(run, "min_gpu_mem", tally_float(2000.25));
    assert_latest(run, "max_gpu_mem", tally_float(3000.25));
    assert_int_equal(*nvml_users, 1);
    assert_int_equal(warning_count, 0);
}

static void cards_past_the_first_256_are_left_out(void **state) {
    char visible[301] = "";
    setenv("FAKE_VISIBLE", memset(visible, '1', 300), 1);
    tally_error error;
    const tally_gpu_reading *readings;
    size_t count;
    assert_ok(tally_read_gpu_memory(*state, TALLY_GPU_MEMORY_ALL, &readings, &count, &error));
    assert_int_equal(count, 256);
    assert_string_equal(readings[255].name, "gpu_memory/rank0/gpu255");
}

static void without_a_gpu_there_is_one_warning_and_no_reading(void **state) {
    tally_error error;
    unsetenv("FAKE_VISIBLE");
    for (int call = 0; call < 3; call++) {
        const tally_gpu_reading *readings;
        size_t count = 1;
        assert_ok(
            tally_read_gpu_memory(*state, TALLY_GPU_MEMORY_MIN_MAX, &readings, &count, &error));
        assert_int_equal(count, 0);
    }
    assert_int_equal(warning_count, 1);
}

static void a_refused_call_logs_nothing(void **state) {
    tally_run *run = *state;
    tally_error error;
    assert_refused(tally_log_gpu_memory(run, (tally_gpu_memory)7, &error), "mode 7");
    assert_ok(log_mean(run, "max_gpu_mem", 1, &error));
    assert_refused(tally_log_gpu_memory(run, TALLY_GPU_MEMORY_MIN_MAX, &error), "max_gpu_mem");
    assert_ok(tally_close(run, &error));
    assert_false(tally_latest(run, "min_gpu_mem", &(tally_value){0}));
    assert_int_equal(tally_log_gpu_memory(run, TALLY_GPU_MEMORY_ALL, &error), TALLY_CLOSED);
}

#define gpu_test(test) cmocka_unit_test_setup_teardown(test, open_run, free_run)

int main(void) {
    const struct CMUnitTest tests[] = {
        gpu_test(the_cards_in_use_are_logged_by_their_cuda_numbers),
        gpu_test(cards_past_the_first_256_are_left_out),
        gpu_test(without_a_gpu_there_is_one_warning_and_no_reading),
        gpu_test(a_refused_call_logs_nothing),
    };
    return cmocka_run_group_tests(tests, load_stand_ins, NULL);
}
