"""JAX arrays that are still being computed, on JAX's default device. Its CPU runs ahead too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import steptally
from steptally import _values
from support.frames import frames_of_ours

SIZE = 512 if jax.default_backend() == "cpu" else 4096


@jax.jit
def slow(x):
    """Gives [x, x] after some tens of milliseconds."""
    ones = jax.lax.fori_loop(0, 30, lambda _, m: m @ m / SIZE, jnp.full((SIZE, SIZE), x / x))
    return ones[0, :2] * x


@jax.jit
def slow_scalars(values):
    is_two = slow(values["plain"])[0] == 2
    return {name: jnp.where(is_two, value, jnp.zeros_like(value)) for name, value in values.items()}


def test_arrays_in_flight_enter_no_frame_of_ours_keep_their_bits_and_survive_donation():
    given = {
        "plain": np.float32(2),
        "subnormal": np.float32(2.0**-149),
        "large": np.int32(2**31 - 1),
        "half": jnp.bfloat16(1.5),
        "flag": np.True_,
        "nested": np.full((1, 1), 3, np.float32),
    }
    donate = jax.jit(lambda values: jax.tree_util.tree_map(jnp.negative, values), donate_argnums=0)

    def step(run):
        values = slow_scalars(given)
        with frames_of_ours() as frames:
            run.log("x", values["nested"], weight=values["large"])
            run.log_dict(values, weight=values["plain"], reduce="last")
        in_flight = not values["plain"].is_ready()
        donate([values["plain"], values["nested"]])
        assert values["plain"].is_deleted()
        run.commit()
        expected = {"x": 3.0, **{name: np.asarray(value).item() for name, value in given.items()}}
        assert run.callback_metrics == expected
        return in_flight and not frames

    with steptally.Run() as run:
        assert any(step(run) for _ in range(8))  # The first ones compile.


def test_a_vector_in_flight_can_be_given_up_and_collected_later():
    def is_given_up():
        pair = slow(2.0)
        snapshot = _values.vector(pair)
        if not isinstance(snapshot, tuple):  # It was ready.
            return False
        fetch = _values.start_fetch([snapshot[0]])
        try:
            _values.collect(fetch, 0)
        except TimeoutError:
            pair.delete()
            return _values.collect(fetch)[0].tolist() == [2.0, 2.0]
        return False

    assert any(is_given_up() for _ in range(8))


def test_an_array_from_outside_a_traced_function_is_taken_and_a_deleted_one_refused():
    with steptally.Run() as run:
        for _ in range(3):
            value = slow(2.0)[0]
            jax.make_jaxpr(lambda value=value: run.log_dict({"a": value, "b": value}))()
        value.delete()
        with pytest.raises(ValueError, match=r'"x".*donated'):
            run.log("x", value)
        with pytest.raises(ValueError, match=r'"y".*donated'):
            run.log_dict({"x": slow(2.0)[0], "y": value})
    assert run.callback_metrics == {"a": 2.0, "b": 2.0}
