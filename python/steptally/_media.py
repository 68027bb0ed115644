"""Turns the tables and images of other libraries into what the extension reads by itself.

A refusal's message is only the reason: the extension puts the name in front of it.
"""

from __future__ import annotations

import io
import json
import numbers
import sys
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from steptally._interrupts import pass_on_interrupt

_INT64 = range(-(2**63), 2**63)
_PNG_MODES = frozenset({"1", "L", "LA", "I;16", "P", "RGB", "RGBA"})


def _is_a(value: object, module: str, name: str) -> bool:
    """It imports nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _type_of(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _is_many(value: object) -> bool:
    is_one = isinstance(value, (str, bytes, Mapping)) or getattr(value, "shape", None) == ()
    return isinstance(value, Iterable) and not is_one


def as_numpy(values: Any) -> Any:
    import numpy

    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # numpy lacks most of those.
            values = values.float()
    return numpy.asarray(values)


# ---- Tables ----


def _listed(values: Any) -> list[Any]:
    for method in "tolist", "to_list", "to_pylist":
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)


def _columns_of(rows: Any) -> tuple[list[Any], list[Any]] | None:
    """The names and the columns of a mapping, a DataFrame or an Arrow table."""
    if isinstance(rows, Mapping):
        return list(rows), list(rows.values())
    if _is_a(rows, "pandas", "DataFrame"):
        return list(rows.columns), [column for _, column in rows.items()]
    names = getattr(rows, "column_names", None) or getattr(rows, "columns", None)
    return None if names is None else (list(names), [rows[name] for name in names])


def _length_of(names: list[Any], columns: list[Any]) -> int:
    for name, column in zip(names, columns):
        if not _is_many(column) or not isinstance(column, Sized):
            raise TypeError(
                f"the column {name!r} is {_type_of(column)}, not a sequence; "
                "for a table of one row, give a list of one dict"
            )
        if len(column) != len(columns[0]):
            raise ValueError(
                f"the column {names[0]!r} has {len(columns[0])} values, and {name!r} has "
                f"{len(column)}; give all the same number"
            )
    return len(columns[0]) if columns else 0


def _keys_of(rows: list[Any]) -> list[Any]:
    keys: dict[Any, Any] = {}
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {index} is {_type_of(row)}, not a dict of its cells")
        keys.update(row)
    return list(keys)


def table(rows: Any, max_cells: int) -> tuple[list[str], int, list[Any]]:
    """The names of the columns, the count of rows, and the cells row by row.

    A table of too many cells gives none of them, so that its refusal is quick.
    """
    if found := _columns_of(rows):
        names, columns = found
        count = _length_of(names, columns)
        lines: Iterable[Any] = (
            zip(*map(_listed, columns)) if count * len(names) <= max_cells else ()
        )
    elif _is_many(rows):
        rows = list(rows)
        names, count = _keys_of(rows), len(rows)
        lines = (map(row.get, names) for row in rows) if count * len(names) <= max_cells else ()
    else:
        raise TypeError(
            f"{_type_of(rows)} is no table; give a list of dicts, a dict of columns or a DataFrame"
        )
    texts = [str(name).encode(errors="backslashreplace").decode() for name in names]
    return texts, count, [_cell(value) for line in lines for value in line]


def _plain(value: Any) -> Any:
    """An array as lists, a number of any library as Python's, and anything else as its text."""
    if value is None or any(
        value is getattr(sys.modules.get("pandas"), missing, None) for missing in ("NA", "NaT")
    ):
        return None
    if hasattr(value, "tolist") and getattr(getattr(value, "dtype", ""), "kind", "") != "M":
        value = value.tolist()
    if value is None or isinstance(value, (int, float, str, list, tuple, dict)):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return str(value)


def _cell(value: Any) -> Any:
    """None, a bool, an int within int64, a float, a str, or JSON as bytes."""
    if type(value) in (str, float):
        return value
    value = _plain(value)
    if not isinstance(value, (int, list, tuple, dict)):
        return value
    if isinstance(value, int) and int(value) in _INT64:
        return value
    try:
        return json.dumps(value, default=_plain, ensure_ascii=False).encode(
            errors="backslashreplace"
        )
    except (TypeError, ValueError, RecursionError) as error:  # Such keys, or such nesting.
        pass_on_interrupt(error)
        return str(value)


# ---- Images ----


def file_of(image: Any) -> Any:
    """The bytes of a PNG or JPEG file, or None for what is taken as an array."""
    if isinstance(image, (bytes, bytearray)) or (isinstance(image, memoryview) and image.ndim == 1):
        return image
    file = io.BytesIO()
    if _is_a(image, "PIL.Image", "Image"):
        if image.mode not in _PNG_MODES:
            if image.mode in ("F", "I"):
                return None
            image = image.convert("RGBA" if image.mode[-1] in "Aa" else "RGB")
        image.save(file, "PNG", compress_level=1)
    elif hasattr(image, "savefig"):
        image.savefig(file, format="png")
    elif _is_a(image, "matplotlib.axes", "Axes"):
        image.figure.savefig(file, format="png")
    else:
        return None
    return file.getvalue()


def _layout(shape: tuple[int, ...], is_tensor: bool) -> tuple[int, int, int, int, bool]:
    """The count of images, their height, width and channels, and whether those come first."""
    if len(shape) == 2:
        return 1, shape[0], shape[1], 1, False
    if len(shape) in (3, 4):
        count, first, middle, last = (1, *shape)[-4:]
        for usual in (1, 3, 4), (2,):
            if first in usual and (is_tensor or last not in usual):
                return count, middle, last, first, True
            if last in usual:
                return count, first, middle, last, False
    raise ValueError(
        f"the shape {shape} is no image's; give (height, width), with 1 to 4 channels before or "
        "after those; a batch has four axes, as in (count, 1, height, width)"
    )


def _tensor_pixels(tensor: Any) -> tuple[Any, bool]:
    torch = sys.modules["torch"]
    if tensor.is_complex():
        raise TypeError(f"its dtype is {tensor.dtype}, which is not a real number")
    if hasattr(tensor, "placements"):
        if not all(each.is_replicate() for each in tensor.placements):
            raise ValueError("the tensor is sharded; give its .full_tensor(), on all ranks")
        tensor = tensor.to_local()
    if tensor.is_meta:
        raise ValueError("a tensor on the meta device has no values")
    tensor = tensor.detach().cpu()
    is_float = tensor.is_floating_point()
    if tensor.dtype is torch.bool:
        tensor = tensor.to(torch.uint8) * 255
    elif str(tensor.dtype) == "torch.uint16":
        tensor = tensor.int() >> 8
    elif not is_float and tensor.dtype is not torch.uint8:
        tensor = tensor.long().clamp(0, 255)
    # Through a buffer of ours, since torch lends its own only to numpy.
    kind = torch.float32 if is_float else torch.uint8
    data = bytearray(tensor.numel() * (4 if is_float else 1))
    torch.frombuffer(data, dtype=kind).view(tensor.shape).copy_(tensor)
    return data, is_float


def _array_pixels(array: Any) -> tuple[Any, bool]:
    numpy = sys.modules["numpy"]
    array = numpy.asarray(array)
    if array.dtype.kind == "b":
        array = array * numpy.uint8(255)
    elif array.dtype.kind == "u" and array.itemsize == 2:
        array = array >> 8
    elif array.dtype.kind in "iu":
        array = (
            array if array.dtype == "u1" else array.clip(0, min(numpy.iinfo(array.dtype).max, 255))
        )
    elif numpy.can_cast(array.dtype, numpy.longdouble):
        with numpy.errstate(over="ignore"):
            return numpy.ascontiguousarray(array, numpy.float32), True
    else:
        raise TypeError(f"its dtype is {array.dtype}, which is not a real number")
    return numpy.ascontiguousarray(array, numpy.uint8), False


def array_of(image: Any) -> tuple[Any, ...]:
    """The image as an array, and its layout. Nothing is read from a device yet."""
    is_tensor = _is_a(image, "torch", "Tensor")
    is_array = hasattr(image, "shape") and (hasattr(image, "__array__") or is_tensor)
    if not is_array and (
        isinstance(image, (list, memoryview)) or _is_a(image, "PIL.Image", "Image")
    ):
        is_array = "numpy" in sys.modules
        image = sys.modules["numpy"].asarray(image) if is_array else image
    if not is_array:
        is_path = isinstance(image, str) or hasattr(image, "__fspath__")
        advice = (
            "for a file, give its bytes"
            if is_path
            else "give an array, a tensor, a PIL image, a matplotlib figure, or PNG or JPEG bytes"
        )
        raise TypeError(f"{_type_of(image)} is no image; {advice}")
    return image, *_layout(tuple(image.shape), is_tensor)


def pixels(array: Any) -> tuple[Any, bool]:
    """A contiguous buffer, and whether it holds float32 rather than uint8."""
    return _tensor_pixels(array) if _is_a(array, "torch", "Tensor") else _array_pixels(array)
