from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from steptally._arrays import Library
from steptally._interrupts import pass_on_interrupt


class Numpy(Library):
    name = "numpy"
    noun = "numpy array"
    math = np

    def plain(self, array: Any) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError("the array is masked; pass its filled() or compressed()")
        return np.asarray(
            array, dtype=array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        )

    def dtype(self, array: Any) -> str:
        return str(array.dtype.name)

    def device_type(self, array: Any) -> str:
        return "cpu"

    def default_float(self) -> str:
        return "float64"

    def copy(self, array: Any, dtype: str | None = None) -> Any:
        return np.array(array, dtype=dtype and _dtype_named(dtype), order="C")

    def ignoring_overflow(self) -> np.errstate:
        return np.errstate(all="ignore")

    def cast(self, array: Any, dtype: str) -> Any:
        return np.asarray(array, dtype=_dtype_named(dtype))

    def empty(self, shape: tuple[int, ...], dtype: str, device_type: str) -> Any:
        return np.empty(shape, _dtype_named(dtype))

    def to_host(self, array: Any) -> Any:
        return array

    def place(self, array: Any, like: Any) -> Any:
        return array

    def to_bytes(self, array: Any) -> bytearray:
        return bytearray(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def from_bytes(self, data: bytearray, dtype: str, shape: tuple[int, ...]) -> Any:
        return np.frombuffer(data, _dtype_named(dtype)).reshape(shape)


def _dtype_named(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError as error:
        pass_on_interrupt(error)
        importlib.import_module("ml_dtypes")  # It teaches numpy bfloat16 and the float8 types.
        return np.dtype(name)


LIBRARY = Numpy()
