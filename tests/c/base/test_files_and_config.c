#include <dirent.h>
#include <math.h>
#include <stdio.h>

#include "base/config.h"
#include "base/file.h"
#include "support/testing.h"

/* Merges keys such as "a b/c", each with the next whole number as its value. */
static void merge_keys(tally_config *config, const char *keys, int64_t value) {
    tally_error error;
    tally_setting settings[16];
    size_t count = 0;
    char *copy = strdup(keys), *rest = copy;
    for (const char *key; (key = strsep(&rest, " "));)
        settings[count++] = (tally_setting){key, TALLY_SETTING_NUMBER, tally_int(value++), NULL};
    assert_ok(tally_config_merge(config, settings, count, &error));
    free(copy);
}

static void assert_config(const tally_config *config, const char *expected) {
    tally_buffer text = {0};
    for (size_t i = 0; i < config->count; i++) {
        const tally_setting *setting = &config->settings[i];
        assert_ptr_equal(tally_config_find(config, setting->key), setting);
        tally_put_format(&text, "%s%s=%d", i ? " " : "", setting->key, (int)setting->number.as_int);
    }
    assert_string_equal(tally_buffer_text(&text), expected);
    tally_buffer_free(&text);
}

static void a_key_keeps_its_place_and_leaves_and_subtrees_replace_each_other(void **state) {
    (void)state;
    tally_config config = {0};
    merge_keys(&config, "a/x a/y/z ab b a\\/x c\\\\/d", 1);
    merge_keys(&config, "ab a", 10);
    assert_config(&config, "ab=10 b=4 a\\/x=5 c\\\\/d=6 a=11");
    merge_keys(&config, "b/x c\\\\ e e/f e e/g", 20);
    assert_config(&config, "ab=10 a\\/x=5 a=11 b/x=20 c\\\\=21 e/g=25");
    tally_config_free(&config);
}

static void a_bad_setting_is_refused_by_its_key(void **state) {
    (void)state;
    tally_error error;
    const tally_setting bad[] = {{"key", TALLY_SETTING_TEXT, tally_int(0), NULL},
                                 {"key", TALLY_SETTING_JSON, tally_int(0), "\xFF"},
                                 {"key\xC1", TALLY_SETTING_NULL, tally_int(0), NULL},
                                 {"key", TALLY_SETTING_BOOL, tally_int(2), NULL},
                                 {"key", (tally_setting_kind)7, tally_int(0), NULL}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_int_equal(tally_config_check(&bad[i], 1, &error), TALLY_INVALID);
        assert_contains(error.message, "\"key");
    }
}

static void a_nan_setting_is_unchanged_but_one_as_a_float_is_not(void **state) {
    (void)state;
    tally_setting a = {"k", TALLY_SETTING_NUMBER, tally_float(NAN), NULL}, b = a;
    b.number = tally_float(-NAN);
    assert_true(tally_setting_equal(&a, &b));
    a.number = tally_int(1);
    b.number = tally_float(1);
    assert_false(tally_setting_equal(&a, &b));
}

static int count_entries(const char *dir) {
    DIR *listing = opendir(dir);
    int count = -2;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

static void a_file_is_replaced_whole_or_not_at_all(void **state) {
    tally_error error;
    char *dir = tally_path_join(*state, "a//b/c"), *path = tally_path_join(dir, "file");
    assert_ok(tally_make_folders(dir, &error));
    assert_ok(tally_replace_file(path, "old", 3, true, &error));
    tally_temp_file first, second;
    assert_ok(tally_temp_open(&first, path, &error));
    assert_ok(tally_temp_open(&second, path, &error));
    assert_true(tally_write_all(first.fd, "lost", 4) && tally_write_all(second.fd, "new", 3));
    tally_temp_discard(&first);
    tally_buffer content = {0};
    assert_ok(tally_read_file(path, 3, &content, NULL, &error));
    assert_ok(tally_temp_commit(&second, false, &error));
    assert_ok(tally_read_file(path, 3, &content, NULL, &error));
    assert_string_equal(tally_buffer_text(&content), "oldnew");
    assert_int_equal(count_entries(dir), 1);

    assert_int_equal(tally_read_file(path, 2, &content, NULL, &error), TALLY_FORMAT);
    assert_int_equal(tally_make_folders(path, &error), TALLY_IO);
    assert_contains(error.message, "Not a directory");
    tally_buffer_free(&content);
    free(dir);
    free(path);
}

/* Small updates are made in place and large ones anew. Both must follow one rule. */
static void any_series_of_updates_keeps_the_latest_of_each_path(void **state) {
    (void)state;
    static const char *const keys[] = {"a", "a/b", "a/b/c", "a/d", "ab", "e", "e\\/f", "g"};
    static const unsigned replaces[] = {0xE, 0x5, 0x3, 0x1, 0, 0, 0, 0}; /* Bits, by key. */
    const char *expected[8] = {NULL};
    tally_error error;
    tally_config config = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        tally_setting update[20];
        size_t count = round % 10 ? 1 + next_random(&seed) % 3 : 20;
        for (size_t i = 0; i < count; i++) {
            size_t key = next_random(&seed) % 8;
            expected[key] = keys[next_random(&seed) % 8];
            update[i] = (tally_setting){keys[key], TALLY_SETTING_TEXT, tally_int(0), expected[key]};
            for (size_t other = 0; other < 8; other++)
                expected[other] = replaces[key] >> other & 1 ? NULL : expected[other];
        }
        assert_ok(tally_config_merge(&config, update, count, &error));
        for (size_t key = 0; key < 8; key++) {
            const tally_setting *found = tally_config_find(&config, keys[key]);
            assert_string_equal(found ? found->text : "", expected[key] ? expected[key] : "");
        }
    }
    tally_config_free(&config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_keeps_its_place_and_leaves_and_subtrees_replace_each_other),
        cmocka_unit_test(a_bad_setting_is_refused_by_its_key),
        cmocka_unit_test(a_nan_setting_is_unchanged_but_one_as_a_float_is_not),
        scratch_test(a_file_is_replaced_whole_or_not_at_all),
        cmocka_unit_test(any_series_of_updates_keeps_the_latest_of_each_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
