from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from steptally._arrays import Library
from steptally._arrays.numpy import LIBRARY as NUMPY


class Jax(Library):
    name = "jax"
    noun = "JAX array"
    math = jnp

    @property
    def host(self) -> Library:
        return NUMPY

    def plain(self, array: Any) -> Any:
        if isinstance(array, jax.core.Tracer):
            raise TypeError("the array is being traced; make this call outside jit, grad and vmap")
        if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            raise TypeError("the array holds random keys; pass its jax.random.key_data")
        if array.is_fully_addressable:
            return array
        if not array.is_fully_replicated:
            raise TypeError(
                "the array is sharded over processes; pass one of its addressable_shards"
            )
        return array.addressable_data(0)

    def dtype(self, array: Any) -> str:
        return NUMPY.dtype(array)

    def device_type(self, array: Any) -> str:
        return str(_device(array).platform)

    def default_float(self) -> str:
        return str(jax.dtypes.canonicalize_dtype(float).name)

    def copy(self, array: Any, dtype: str | None = None) -> Any:
        return jnp.array(array, dtype=dtype and jax.dtypes.canonicalize_dtype(dtype))

    def cast(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype)

    def empty(self, shape: tuple[int, ...], dtype: str, device_type: str) -> Any:
        return jax.device_put(
            NUMPY.empty(shape, dtype, "cpu"), jax.local_devices(backend=device_type)[0]
        )

    def to_host(self, array: Any) -> Any:
        return np.asarray(array)

    def place(self, array: Any, like: Any) -> Any:
        if (
            isinstance(array, np.ndarray)
            and not like.committed
            and _device(like) == jax.local_devices()[0]
        ):
            return jnp.asarray(array)  # As free as `like` to follow other arrays to their devices.
        fits = like.is_fully_replicated or array.shape == like.shape
        return jax.device_put(
            array, like.sharding if fits and array.ndim >= like.ndim else _device(like)
        )

    def to_bytes(self, array: Any) -> bytearray:
        return NUMPY.to_bytes(np.asarray(array))

    def from_bytes(self, data: bytearray, dtype: str, shape: tuple[int, ...]) -> Any:
        return NUMPY.from_bytes(data, dtype, shape)


def _device(array: Any) -> Any:
    return min(array.devices(), key=lambda device: device.id)


LIBRARY = Jax()
