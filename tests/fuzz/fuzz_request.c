/* A first line of words, "ROUTE KEY VALUE KEY VALUE...", asks about the run that follows it. */
#include "base/utf8.h"
#include "fuzzing.h"
#include "view/answers.h"

enum { MOST_PARAMETERS = 16 };

static bool drop_part(void *context, const void *bytes, size_t count) {
    (void)context, (void)bytes, (void)count;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *run = memchr(data, '\n', size);
    if (!run)
        return 0;
    run++;
    const char *path = fuzz_file("run", run, size - (size_t)(run - data));
    tally_board *board;
    require(tally_board_new((tally_choice){0}, &board, NULL) == TALLY_OK);
    if (tally_board_read(board, path, "a", NULL) || tally_board_read(board, path, "b", NULL)) {
        tally_board_free(board);
        return 0;
    }
    char *line = strndup((const char *)data, (size_t)(run - data - 1));
    char *rest = line, *route = strsep(&rest, " ");
    tally_parameter given[MOST_PARAMETERS];
    size_t count = 0;
    for (; rest && count < MOST_PARAMETERS; count++) {
        given[count].key = strsep(&rest, " ");
        given[count].value = rest ? strsep(&rest, " ") : "";
    }
    TALLY_SCOPED(tally_buffer_free) tally_buffer out = {0};
    if (tally_board_answer(board, route, given, count, &out, NULL) == TALLY_OK)
        require(tally_utf8_is_valid((const char *)out.data, out.length) &&
                !memchr(out.data, '<', out.length));
    tally_board_csv(board, given, count, drop_part, NULL, NULL);
    tally_board_free(board);
    free(line);
    return 0;
}
