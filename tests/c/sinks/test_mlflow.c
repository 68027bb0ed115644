/* The parts of the MLflow sink that need no server. tests/python drives it against a real one. */
#include "sinks/catalog.h"
#include "sinks/mlflow/settings.h"
#include "sinks/mlflow/spelling.h"
#include "sinks/mlflow/uri.h"
#include "support/testing.h"

static void a_sinks_name_holds_no_credentials(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"http://ada:secret@host:5000/base/", "mlflow:http://host:5000/base"},
        {"https://secret@host?key=secret#secret", "mlflow:https://host"},
        {"postgresql://ada:se/cr@et@host/db", "mlflow:postgresql://host/db"},
        {"postgresql://host/db?password=se@cret", "mlflow:postgresql://host/db"},
        {"postgresql://ada:se?cr=et@host/db", "mlflow:postgresql://host/db"},
        {"postgresql:///db?password=secret", "mlflow:postgresql:///db"},
        {"sqlite:////data/a@b.db", "mlflow:sqlite:////data/a@b.db"},
        {"/data/a@b?", "mlflow:/data/a@b?"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tally_error error;
        tally_mlflow_settings settings;
        assert_ok(tally_mlflow_settings_read(&settings, cases[i][0], &error));
        assert_string_equal(settings.sink_name, cases[i][1]);
        tally_mlflow_settings_free(&settings);
    }
}

static void a_message_that_is_cut_keeps_no_part_of_a_secret(void **state) {
    (void)state;
    tally_error error;
    tally_mlflow_settings settings;
    assert_ok(tally_mlflow_settings_read(&settings, "http://ada:XY%5A@host", &error));
    const char text[] = "neither XYZ nor XY%5A";
    char out[64];
    for (size_t size = 1; size <= sizeof out; size++) {
        tally_mlflow_redact(&settings, text, strlen(text), out, size);
        assert_true(strlen(out) < size && !strchr(out, 'X'));
    }
    assert_string_equal(out, "neither *** nor ***");
    tally_mlflow_settings_free(&settings);
}

static bool may_redirect(const char *from, const char *to) {
    tally_uri from_parts = tally_uri_split(from), to_parts = tally_uri_split(to);
    return tally_uri_same_server(&from_parts, &to_parts);
}

static void a_redirect_stays_on_its_server_and_never_drops_tls(void **state) {
    (void)state;
    assert_true(may_redirect("http://host:5000/a", "http://HOST:5000/b"));
    assert_true(may_redirect("http://host:80/a", "https://host/a"));
    assert_false(may_redirect("https://host/a", "http://host/a"));
    assert_false(may_redirect("http://host/a", "http://host:81/a"));
    assert_false(may_redirect("http://host/a", "ftp://host/a"));
    assert_false(may_redirect("http://host/a", "http://host@other/a"));
    assert_false(may_redirect("http://host/a", "http://other/@host/a"));
    assert_false(may_redirect("http://host/a", "http://other?a=@host"));
}

static void any_name_is_respelled_legally(void **state) {
    (void)state;
    static const char *const pieces[] = {"/", ".", "..", "a", "@", " ", "語", "😀", "\xFF"};
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        char name[2048] = "", *end = name, key[TALLY_MLFLOW_KEY_SIZE];
        for (uint64_t count = next_random(&seed) % (round % 2 ? 6 : 400); count; count--)
            end = stpcpy(end, pieces[next_random(&seed) % (sizeof pieces / sizeof *pieces)]);
        size_t reserve = round % 8;
        tally_mlflow_respell(name, (uint32_t)next_random(&seed), round % 3 == 0, reserve, key);
        assert_true(tally_mlflow_is_legal(key, reserve));
    }
}

static void a_store_without_a_server_asks_for_python(void **state) {
    (void)state;
    tally_error error;
    tally_sink sink;
    assert_int_equal(tally_mlflow_sink("sqlite:///mlflow.db", &sink, &error), TALLY_UNSUPPORTED);
    assert_contains(error.message, "Python");
}

static void wandb_asks_for_python_and_names_the_way_round(void **state) {
    (void)state;
    tally_error error;
    tally_sink sink;
    assert_int_equal(tally_sink_named("wandb:digits", &sink, &error), TALLY_UNSUPPORTED);
    assert_contains(error.message, "steptally sync DIR --to wandb");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sinks_name_holds_no_credentials),
        cmocka_unit_test(a_message_that_is_cut_keeps_no_part_of_a_secret),
        cmocka_unit_test(a_redirect_stays_on_its_server_and_never_drops_tls),
        cmocka_unit_test(any_name_is_respelled_legally),
        cmocka_unit_test(a_store_without_a_server_asks_for_python),
        cmocka_unit_test(wandb_asks_for_python_and_names_the_way_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
