"""For mypy alone: what the collectives give for tensors and arrays."""

from __future__ import annotations

import jax
import numpy as np
import torch
from numpy.typing import NDArray
from typing_extensions import assert_type

from steptally.distributed import all_gather, all_reduce, broadcast


def tensors(
    tensor: torch.Tensor, parameter: torch.nn.Parameter, maybe: torch.Tensor | None
) -> None:
    assert_type(all_reduce(tensor, "mean", weight=np.float32(2)), torch.Tensor)
    assert_type(all_gather(tensor), torch.Tensor)
    assert_type(all_gather(parameter), torch.Tensor)
    assert_type(all_gather([tensor]), list[list[torch.Tensor]])
    assert_type(broadcast(tensor), torch.Tensor)
    assert_type(broadcast(maybe), torch.Tensor)


def arrays(array: NDArray[np.float32], on_jax: jax.Array, scalar: np.float32) -> None:
    assert_type(all_reduce(array), NDArray[np.float32])
    assert_type(all_gather(array), NDArray[np.float32])
    assert_type(all_reduce(on_jax), jax.Array)
    assert_type(all_gather(on_jax), jax.Array)
    assert_type(all_reduce(scalar), float)
    assert_type(all_gather(scalar), list[np.float32])
