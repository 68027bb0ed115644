"""all_gather and broadcast of an array. A small one travels inside the round in which the ranks
compare their calls; a large one then goes through the engine's own collective."""

from __future__ import annotations

import math
import pickle
import struct
from typing import Any, NamedTuple

from steptally._arrays import Library, library_named
from steptally._backends.channel import Channel
from steptally._link import Link

INLINE_BYTES = 2048
_HEADER = struct.Struct("<q16s")  # The length of dimension 0, and the device if no data follows.
_KINDS = {"bool": "bool", "int": "int", "uint": "int", "float": "float", "bfloat": "float"}


def kind_of(dtype: str) -> str | None:
    """One of "bool", "int", "float" and "complex"; None for what is no number."""
    if dtype.startswith("complex"):
        return "complex"
    return next((kind for prefix, kind in _KINDS.items() if dtype.startswith(prefix)), None)


def byte_count(array: Any) -> int:
    return int(math.prod(array.shape) * array.dtype.itemsize)


def holds_objects(library: Library, array: Any) -> bool:
    """Whether it is a numpy array of text, dates, records or objects, which go by pickle."""
    return library.name == "numpy" and kind_of(library.dtype(array)) is None


def all_gather(link: Link, library: Library, value: Any) -> Any:
    array = library.plain(value)
    array = array if array.shape else array.reshape(1)
    dtype, row_shape = library.dtype(array), tuple(array.shape[1:])
    shape = ", ".join(["n", *map(str, row_shape)])
    if holds_objects(library, array):
        item, purpose = pickle.dumps(array), f"all_gather of a numpy array of shape ({shape})"
        items = link.checked().all_gather(item, purpose)
        return library.math.concatenate([pickle.loads(theirs) for theirs in items])

    if byte_count(array) <= INLINE_BYTES:
        item = _HEADER.pack(len(array), b"") + library.to_bytes(array)
    else:
        item = _HEADER.pack(len(array), library.device_type(array).encode())
    purpose = f"all_gather of a {library.noun} of dtype {dtype} and shape ({shape})"
    items = link.checked().all_gather(item, purpose)

    lengths, devices = zip(*map(_HEADER.unpack_from, items))
    if not any(map(any, devices)):
        data = bytearray().join(theirs[_HEADER.size :] for theirs in items)
    elif link.world_size == 1:
        return library.copy(array)
    else:
        channel = link.begin_transfer()
        joined = (
            _gather_by_engine(channel, library, array, lengths) if len(set(devices)) == 1 else None
        )
        if joined is not None:
            return library.place(joined, array)
        row_bytes = math.prod(row_shape) * array.dtype.itemsize
        data = _gather_bytes(channel, library.to_bytes(array), [n * row_bytes for n in lengths])
    return library.place(library.from_bytes(data, dtype, (sum(lengths), *row_shape)), array)


def _gather_by_engine(
    channel: Channel, library: Library, array: Any, lengths: tuple[int, ...]
) -> Any:
    longest = max(lengths)
    if len(array) < longest:
        shape = (longest - len(array), *array.shape[1:])
        padding = library.empty(shape, library.dtype(array), library.device_type(array))
        array = library.math.concatenate([array, library.place(padding, array)])
    joined = channel.gather_array(library.contiguous(array))
    if joined is None or min(lengths) == longest:
        return joined
    starts = range(0, len(joined), longest)
    return library.math.concatenate([joined[at : at + n] for at, n in zip(starts, lengths)])


def _gather_bytes(channel: Channel, data: bytearray, sizes: list[int]) -> bytearray:
    parts = [bytearray() for _ in sizes]
    longest = max(sizes)
    for start in range(0, longest, channel.piece_size()):
        step = min(channel.piece_size(), longest - start)
        blocks = memoryview(channel.all_gather(bytes(data[start : start + step].ljust(step))))
        for rank, (part, size) in enumerate(zip(parts, sizes)):
            part += blocks[rank * step :][: min(step, size - len(part))]
    return bytearray().join(parts)


class Announcement(NamedTuple):
    """What the source of a broadcast tells the other ranks of its array."""

    library: str
    dtype: str
    shape: tuple[int, ...]
    device_type: str
    data: bytearray | None  # None if it is to follow.


def announce(library: Library, array: Any) -> Announcement:
    data = library.to_bytes(array) if byte_count(array) <= INLINE_BYTES else None
    place = tuple(array.shape), library.device_type(array)
    return Announcement(library.name, library.dtype(array), *place, data)


def broadcast(link: Link, announcement: Announcement, array: Any, source: int) -> Any:
    """`array` is None on the ranks that receive."""
    name, dtype, shape, device_type, data = announcement
    channel = link.begin_transfer() if data is None and link.world_size > 1 else None
    library = library_named(name)
    result = library.empty(shape, dtype, device_type) if array is None else library.copy(array)
    if channel is not None:
        received = channel.broadcast_array(result, source)
        if received is not None:
            return library.place(received, result)
        data = bytearray(byte_count(result)) if array is None else library.to_bytes(result)
        channel.broadcast(data, source)
    if array is not None or data is None:
        return result
    return library.place(library.from_bytes(data, dtype, shape), result)
