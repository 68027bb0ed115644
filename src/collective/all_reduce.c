/* Reducing one number a rank. Every rank gets all of the numbers, and combines them alike. */
#include <math.h>

#include "collective/group.h"
#include "reduce/window.h"

static const struct {
    const char *purpose;
    tally_reducer reducer; /* 0 for what a window cannot give. */
} ops[] = {
    [TALLY_OP_SUM] = {"all_reduce(sum) of a number", TALLY_SUM},
    [TALLY_OP_MEAN] = {"all_reduce(mean) of a number", TALLY_MEAN},
    [TALLY_OP_MIN] = {"all_reduce(min) of a number", TALLY_MIN},
    [TALLY_OP_MAX] = {"all_reduce(max) of a number", TALLY_MAX},
    [TALLY_OP_PRODUCT] = {"all_reduce(product) of a number", 0},
    [TALLY_OP_AND] = {"all_reduce(and) of a number", 0},
    [TALLY_OP_OR] = {"all_reduce(or) of a number", 0},
};

/* Why these cannot be reduced, or NULL. */
static const char *objection(tally_op op, tally_value value, tally_value weight) {
    if ((unsigned)op > TALLY_OP_OR)
        return "the op is not a tally_op";
    if ((unsigned)value.kind > TALLY_FLOAT || (unsigned)weight.kind > TALLY_FLOAT)
        return "a value is neither an int nor a float";
    if (op >= TALLY_OP_AND && value.kind != TALLY_INT)
        return "the ops \"and\" and \"or\" take bools, and ints within int64";
    if (!(tally_to_double(weight) >= 0) || isinf(tally_to_double(weight)))
        return "the weight must be finite and not negative";
    return NULL;
}

static tally_value multiply(tally_value left, tally_value right) {
    int64_t product;
    if (left.kind == TALLY_INT && right.kind == TALLY_INT &&
        !__builtin_mul_overflow(left.as_int, right.as_int, &product))
        return tally_int(product);
    return tally_float(tally_to_double(left) * tally_to_double(right) + 0.0); /* Never -0. */
}

static tally_value fold(tally_op op, tally_value left, tally_value right) {
    if (op == TALLY_OP_PRODUCT)
        return multiply(left, right);
    return tally_int(op == TALLY_OP_AND ? left.as_int & right.as_int : left.as_int | right.as_int);
}

static tally_status combine(tally_group *group, tally_op op, tally_window *window,
                            tally_value *result, tally_error *error) {
    tally_value folded = tally_int(op == TALLY_OP_PRODUCT ? 1 : op == TALLY_OP_AND ? -1 : 0);
    for (int rank = 0; rank < group->gather.transport.world_size; rank++) {
        tally_cursor *payload = &group->payloads[rank];
        tally_value value = tally_get_number(payload);
        tally_value weight = op == TALLY_OP_MEAN ? tally_get_number(payload) : tally_int(1);
        if (payload->failed || objection(op, value, weight))
            return tally_round_damaged(group, rank, error);
        if (!ops[op].reducer)
            folded = fold(op, folded, value);
        else if (tally_to_double(weight) > 0 && !tally_window_add(window, value, weight))
            return tally_fail_memory(error);
    }
    if (!ops[op].reducer)
        *result = folded;
    else if (tally_window_is_empty(window))
        *result = tally_float(NAN);
    else
        *result = tally_window_result(window, ops[op].reducer, 0);
    return TALLY_OK;
}

tally_status tally_all_reduce(tally_group *group, tally_op op, tally_value value,
                              tally_value weight, tally_value *result, tally_error *error) {
    const char *problem = objection(op, value, op == TALLY_OP_MEAN ? weight : tally_int(1));
    if (problem)
        return tally_round_refuse(group, error, "%s", problem);
    tally_buffer *frame = tally_round_begin(group, ops[op].purpose);
    tally_put_number(frame, value);
    if (op == TALLY_OP_MEAN)
        tally_put_number(frame, weight);
    TALLY_TRY(tally_round_finish(group, error));

    tally_window window;
    tally_window_init(&window, ops[op].reducer);
    tally_status status = combine(group, op, &window, result, error);
    tally_window_free(&window);
    return status;
}
