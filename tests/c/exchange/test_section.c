/* Sections combine in any grouping, and are rounded once at the end. */
#include "exchange/finalise.h"
#include "exchange/scope.h"
#include "support/testing.h"

enum { RANKS = 11, METRICS = 8 };

typedef struct job {
    tally_catalog catalog;
    tally_section section;
    tally_scope ranks[RANKS];
    uint64_t seed;
} job;

static uint64_t below(job *self, uint64_t bound) { return next_random(&self->seed) % bound; }

static tally_declaration declaration_of(int number) {
    static const unsigned reducers[METRICS] = {TALLY_MEAN | TALLY_STD | TALLY_SUM,
                                               TALLY_LAST,
                                               TALLY_MIN | TALLY_MAX | TALLY_LAST,
                                               TALLY_MEAN | TALLY_MAX,
                                               TALLY_NORM,
                                               TALLY_MAX | TALLY_LAST,
                                               TALLY_SUM,
                                               TALLY_MIN};
    static const unsigned across[METRICS] = {[3] = TALLY_MEAN,
                                             [5] = TALLY_ACROSS_SPREAD,
                                             TALLY_ACROSS_EACH,
                                             TALLY_ACROSS_MEAN_AND_SPREAD};
    tally_declaration declared = {{(char)('a' + number)}, tally_metric_defaults(), NULL};
    declared.options.reduce = reducers[number];
    declared.options.across = across[number];
    declared.options.norm_order = 2;
    assert_int_equal(tally_options_settle(&declared.options, declared.name, NULL, NULL), TALLY_OK);
    return declared;
}

static void log_at_random(job *self, tally_metric *metric) {
    for (uint64_t left = below(self, 4); left; left--) {
        double value = ldexp((double)below(self, 2001) - 1000, (int)below(self, 200) - 100) / 3;
        if (!below(self, 60))
            value = NAN;
        int64_t id = (int64_t)below(self, 6);
        tally_samples one = {sizeof one, 1, &value, NULL, NULL, TALLY_DTYPE_FLOAT64, 0};
        if (below(self, 2) || metric->options.reduce == TALLY_NORM)
            one.ids = &id;
        tally_value weight = tally_int(1 + (int64_t)below(self, 9));
        assert_int_equal(tally_log_samples(metric, &one, weight, NULL), TALLY_OK);
    }
}

static void log_table(job *self, tally_scope *scope) {
    tally_media_cell cell = {TALLY_SETTING_NUMBER, tally_int((int64_t)below(self, 99)), {0}};
    tally_media_table table = {1, &(const char *){below(self, 2) ? "a" : "b"}, 1, &cell};
    tally_attachment logged = {.name = below(self, 2) ? "t" : "u",
                               .kind = TALLY_ATTACHMENT_TABLE,
                               .rank = TALLY_NO_RANK,
                               .table = &table};
    tally_put_attachment(&scope->outbox.media.open, &logged);
}

static void start(job *self, uint64_t seed) {
    *self = (job){.catalog.world_size = RANKS, .seed = seed};
    for (int rank = 0; rank < RANKS; rank++) {
        tally_scope *scope = &self->ranks[rank];
        tally_scope_init(scope);
        for (int number = 0; number < METRICS; number++) {
            tally_declaration declared = declaration_of(number);
            tally_metric *metric;
            assert_false(
                tally_scope_define(scope, declared.name, &declared.options, NULL, &metric, NULL));
            assert_false(
                tally_catalog_enter(&self->catalog, &declared, rank, &metric->reference, NULL));
            metric->machine = number == 7 ? (uint32_t)below(self, 3) : 0;
            log_at_random(self, metric);
        }
        if (rank % 3)
            log_table(self, scope);
        int64_t step = below(self, 5) ? 7 : 8;
        tally_outbox_commit(&scope->outbox, &scope->table, below(self, 2) ? &step : NULL, 0);
    }
}

static void combine(job *self, const tally_buffer *bytes, int first_rank) {
    tally_origin origin = {.first_rank = first_rank, .agreed_count = METRICS};
    tally_cursor in = tally_cursor_of(bytes);
    assert_false(tally_section_combine(&self->section, &self->catalog, &origin, &in));
    assert_int_equal(tally_cursor_left(&in), 0);
}

/* The ranks from `first` to before `end` as one section, split at random all the way down. */
static tally_buffer encode_tree(job *self, int first, int end) {
    tally_buffer bytes = {0};
    if (end - first == 1) {
        const tally_buffer *own = &self->ranks[first].outbox.commits.shared;
        tally_put_bytes(&bytes, own->data, own->length);
        return bytes;
    }
    int middle = first + 1 + (int)below(self, (uint64_t)(end - first - 1));
    tally_buffer lower = encode_tree(self, first, middle), upper = encode_tree(self, middle, end);
    combine(self, &lower, first);
    combine(self, &upper, middle);
    tally_section_encode(&self->section, &self->catalog, first, &bytes);
    tally_section_clear(&self->section, &self->catalog, false);
    tally_buffer_free(&lower);
    tally_buffer_free(&upper);
    return bytes;
}

/* Finalises the section, and writes all that a row would get from it. */
static tally_buffer describe_row(job *self) {
    tally_series_set *series = &self->catalog.series;
    tally_series_start_row(series);
    assert_true(
        tally_finalise(&self->section, &self->catalog, &(tally_finalising){.is_writer = true}));
    tally_buffer row = {0};
    tally_put_fields(&row, &self->section.fields, 0);
    for (size_t i = 0; i < series->point_count; i++) {
        tally_put_text(&row, series->points[i].name);
        tally_put_u64(&row, (uint64_t)series->points[i].value.as_int);
    }
    assert_true(series->attachments.count);
    for (size_t i = 0; i < series->attachments.count; i++)
        tally_put_attachment(&row, &series->attachments.items[i]);
    for (size_t i = 0; i < self->section.sighting_count; i++)
        tally_put_bytes(&row, &self->section.sightings[i], sizeof(tally_sighting));
    tally_section_clear(&self->section, &self->catalog, false);
    return row;
}

static void test_any_tree_of_ranks_gives_the_row_of_one_pass(void **state) {
    (void)state;
    static job self;
    for (uint64_t seed = 0; seed < 200; seed++) {
        start(&self, seed);
        for (int rank = 0; rank < RANKS; rank++)
            combine(&self, &self.ranks[rank].outbox.commits.shared, rank);
        tally_buffer expected = describe_row(&self), tree = encode_tree(&self, 0, RANKS);
        combine(&self, &tree, 0);
        tally_buffer found = describe_row(&self);
        assert_in_range(self.catalog.series.point_count, 27, 26 + RANKS);
        assert_int_equal(found.length, expected.length);
        assert_memory_equal(found.data, expected.data, found.length);

        tally_buffer_free(&expected);
        tally_buffer_free(&tree);
        tally_buffer_free(&found);
        for (int rank = 0; rank < RANKS; rank++)
            tally_scope_free(&self.ranks[rank]);
        tally_section_free(&self.section);
        tally_catalog_free(&self.catalog);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_tree_of_ranks_gives_the_row_of_one_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
