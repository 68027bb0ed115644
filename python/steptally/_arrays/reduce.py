"""all_reduce of an array.

A small one travels inside the round in which the ranks compare their calls, and each rank combines
the copies in double precision. A large one then goes through the engine's own collective.
"""

from __future__ import annotations

import functools
import math
import struct
from typing import Any

from steptally._arrays import Library
from steptally._arrays.move import INLINE_BYTES, byte_count, kind_of
from steptally._backends.channel import Channel
from steptally._link import Link

_HEADER = struct.Struct("<d16s")  # The weight, and the device if the engine may do the work.
_MOST_INLINE_BYTES_OF_ALL_RANKS = 1 << 18
_ENGINE_DTYPES = ("float32", "float64", "int8", "uint8", "int32", "int64")
_BOOL_OPS = {"sum": "max", "or": "max", "product": "min", "and": "min"}


def all_reduce(link: Link, library: Library, value: Any, op: str, weight: float) -> Any:
    array = library.plain(value)
    dtype, shape = library.dtype(array), tuple(array.shape)
    _check_op(library, dtype, op)
    limit = min(INLINE_BYTES, _MOST_INLINE_BYTES_OF_ALL_RANKS // link.world_size)
    inline = byte_count(array) <= limit
    if inline:
        item = _HEADER.pack(weight, b"") + library.to_bytes(array)
    else:
        item = _HEADER.pack(weight, _engine_device(link, library, array, op))
    purpose = f"all_reduce({op}) of a {library.noun} of dtype {dtype} and shape {shape}"
    items = link.checked().all_gather(item, purpose)

    weights, devices = zip(*map(_HEADER.unpack_from, items))
    reduction = _Reduction(library, array, op, weights)
    flat = array.reshape(-1)
    with library.host.ignoring_overflow():
        if inline:
            result = reduction.combine([theirs[_HEADER.size :] for theirs in items])
        elif link.world_size == 1:
            result = reduction.finish(library, reduction.prepare(library, flat, 0))
        else:
            channel, result = link.begin_transfer(), None
            if any(devices[0]) and len(set(devices)) == 1:
                result = reduction.by_engine(channel, flat)
            if result is None:
                result = reduction.by_pieces(channel, flat)
    return library.place(result.reshape(shape), array)


def _check_op(library: Library, dtype: str, op: str) -> None:
    allowed = ["bool", "int"]
    if op not in ("and", "or"):
        allowed += ["float"] if op in ("min", "max") else ["float", "complex"]
    unordered = (library.name, dtype) == ("torch", "uint64") and op in ("min", "max")
    if kind_of(dtype) not in allowed or unordered:
        raise TypeError(f'the op "{op}" cannot reduce a {library.noun} of dtype {dtype}')


def _engine_device(link: Link, library: Library, array: Any, op: str) -> bytes:
    """Engines differ in what their min and max make of a NaN, so such arrays are kept from them."""
    compares_floats = op in ("min", "max") and kind_of(library.dtype(array)) == "float"
    if compares_floats and link.world_size > 1 and bool((array != array).any()):
        return b""
    return library.device_type(array).encode()


class _Reduction:
    def __init__(self, library: Library, array: Any, op: str, weights: tuple[float, ...]) -> None:
        dtype, self._itemsize = library.dtype(array), array.dtype.itemsize
        self._library, self._dtype, self._kind = library, dtype, kind_of(dtype)
        self._op = _BOOL_OPS.get(op, op) if self._kind == "bool" else op
        counts = op == "mean" and self._kind in ("bool", "int")
        self._result_dtype = library.default_float() if counts else dtype
        # Scaled by a power of two, which is exact, so that no weighted sum can overflow.
        shift = math.frexp(max(weights))[1] + (len(weights) - 1).bit_length()
        self._weights = [math.ldexp(weight, -shift) for weight in weights]
        self._total_weight = math.fsum(self._weights) or math.nan

    def combine(self, parts: list[Any]) -> Any:
        """The flat host array that the ranks' bytes reduce to."""
        host, op = self._library.host, self._op
        shape = len(parts), len(parts[0]) // self._itemsize
        stack = host.from_bytes(bytearray().join(parts), self._dtype, shape)
        stack = host.cast(stack, self._wide_dtype())
        if op == "mean":
            counted = [rank for rank, weight in enumerate(self._weights) if weight]
            packed = struct.pack(f"<{len(counted)}d", *filter(None, self._weights))
            weights = host.from_bytes(bytearray(packed), "float64", (len(counted), 1))
            stack = stack if len(counted) == len(parts) else stack[counted]
            result = (stack * weights).sum(0) / self._total_weight
        elif op in ("and", "or"):
            result = functools.reduce(getattr(host.math, f"bitwise_{op}"), stack)
        else:
            function = {"sum": "sum", "min": "amin", "max": "amax", "product": "prod"}[op]
            result = getattr(host.math, function)(stack, 0)
        return host.cast(result, self._result_dtype)

    def _wide_dtype(self) -> str:
        if self._dtype in ("float128", "complex256"):
            return self._dtype
        if self._kind == "complex":
            return "complex128"
        if self._kind == "float" or self._op == "mean":
            return "float64"
        return "uint64" if self._dtype == "uint64" and self._op in ("min", "max") else "int64"

    def by_pieces(self, channel: Channel, flat: Any) -> Any:
        host = self._library.host
        flat = self._library.to_host(flat)
        step = channel.piece_size() // self._itemsize
        results = []
        for start in range(0, len(flat), step):
            piece = bytes(host.to_bytes(flat[start : start + step]))
            blocks, size = memoryview(channel.all_gather(piece)), len(piece)
            results.append(
                self.combine([blocks[at : at + size] for at in range(0, len(blocks), size)])
            )
        return host.math.concatenate(results)

    def by_engine(self, channel: Channel, flat: Any) -> Any:
        """On the array's own device if the engine can, else on the host; else None."""
        if self._working_dtype() not in _ENGINE_DTYPES:
            return None
        library, op = self._library, "sum" if self._op == "mean" else self._op
        work = self.prepare(library, flat, channel.rank)
        reduced = channel.reduce_array(work, op)
        if reduced is None and (library.host is not library or library.device_type(work) != "cpu"):
            work, library = library.to_host(work), library.host
            reduced = channel.reduce_array(library.copy(work), op)
        return None if reduced is None else self.finish(library, reduced)

    def _working_dtype(self) -> str:
        if self._result_dtype == "bool":
            return "uint8"
        narrow = self._result_dtype.startswith(("float16", "bfloat16", "float8"))
        return "float32" if narrow else self._result_dtype

    def prepare(self, library: Library, flat: Any, rank: int) -> Any:
        """This rank's term, in an array that the engine may overwrite."""
        work = library.copy(flat, self._working_dtype())
        if self._op == "mean" and not self._weights[rank]:
            return library.math.zeros_like(work)  # Even a NaN is left out.
        if self._op == "mean":
            work *= self._weights[rank]
        return work

    def finish(self, library: Library, reduced: Any) -> Any:
        if self._op == "mean":
            reduced /= self._total_weight
        return library.cast(reduced, self._result_dtype)
