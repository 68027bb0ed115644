"""Weights and ids must pair up with their values."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import steptally
from support.device import on_device, waits

KINDS = {
    "numpy": np.asarray,
    "strided numpy": np.asfortranarray,
    "torch": torch.as_tensor,
    "strided torch": lambda array: torch.as_tensor(np.asfortranarray(array)),
    "device": on_device,
    "jax": jnp.asarray,
}


def counting(shape):
    return np.arange(np.prod(shape)).reshape(shape)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("other_kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("keyword", ["weights", "ids"])
def test_only_a_shape_that_pairs_up_is_taken(kind, other_kind, keyword):
    def log(shape, other):
        run.log_samples("x", kind(counting(shape)), **{keyword: other_kind(counting(other))})

    with steptally.Run() as run:
        before = waits()
        for shape, other in [((2, 6), (6, 2)), ((2, 6), (3, 4)), ((2, 3, 2), (2, 1, 6))]:
            with pytest.raises(
                ValueError, match=rf'"x": the values .*{shape[1]}.* but the {keyword}'
            ):
                log(shape, other)
        assert waits() == before
        for shapes in [((2, 6), (2, 6)), ((2, 6), 12), (12, (2, 6)), ((2, 1, 6), (1, 2, 6, 1))]:
            log(*shapes)
            run.commit()
            assert run.logged_metrics == {"x": 506 / 66 if keyword == "weights" else 5.5}


def test_weights_and_ids_must_pair_up_with_each_other():
    with steptally.Run() as run, pytest.raises(ValueError, match=r"weights .*\(2, 3\) but the ids"):
        run.log_samples("x", [1.0] * 6, weights=counting((2, 3)), ids=counting((3, 2)))
