"""Arrays of any library, made from and compared with numpy's."""

import numpy as np


def make(library, values, dtype):
    """`library` is "numpy", "torch", "jax", or "xla" for a torch tensor on an XLA device."""
    if library == "numpy":
        return np.array(values, dtype)
    if library == "jax":
        import jax.numpy as jnp

        return jnp.array(values, dtype)
    import torch

    tensor = torch.tensor(np.array(values)).to(getattr(torch, dtype))
    return tensor.to("xla") if library == "xla" else tensor


def as_numpy(array):
    """The values, in a dtype that numpy has."""
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        return (array.float() if dtype_of(array) == "bfloat16" else array).numpy().copy()
    return np.array(array, "float32" if dtype_of(array) == "bfloat16" else None)


def dtype_of(array):
    return str(array.dtype).rpartition(".")[2]


def assert_array(result, like, expected, dtype=None):
    """`result` is a new array of the library and device of `like`, with just these values."""
    assert result is not like
    assert type(result) is type(like)
    assert getattr(result, "device", None) == getattr(like, "device", None)
    assert dtype_of(result) == (dtype or dtype_of(like))
    assert tuple(result.shape) == np.shape(expected)
    np.testing.assert_array_equal(as_numpy(result), expected)
