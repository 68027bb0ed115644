"""W&B's Table, Image and Histogram. Each copies when W&B does, and is written with its row."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from steptally import _media
from steptally._core import Run
from steptally._tracker.lacking import Lacking, tell_lacking


class Image:
    """A picture: an array, a tensor, a PIL image, a matplotlib figure, or a PNG or JPEG file."""

    def __init__(
        self,
        data_or_path: Any,
        mode: str | None = None,
        caption: object = None,
        grouping: int | None = None,
        classes: object = None,
        boxes: object = None,
        masks: object = None,
        file_type: str | None = None,
        normalize: bool = True,
    ) -> None:
        if boxes or masks:
            tell_lacking("boxes or masks on an Image")
        self._caption: str | None = None if caption is None else str(caption)
        self._picture: Any
        if isinstance(data_or_path, Image):
            self._picture = data_or_path._picture
            self._caption = self._caption or data_or_path._caption
        elif isinstance(data_or_path, str) and "://" in data_or_path:
            self._picture = Lacking("Image of a URL")()
        elif isinstance(data_or_path, (str, os.PathLike)):
            self._picture = Path(data_or_path).read_bytes()
        elif (file := _media.file_of(data_or_path)) is not None:
            self._picture = bytes(file)
        else:
            array = _media.array_of(data_or_path)[0]
            self._picture = array.detach().clone() if hasattr(array, "detach") else copy.copy(array)

    def _write(self, run: Run, name: str, caption: str | None = None) -> None:
        if not isinstance(self._picture, Lacking):
            captions = ": ".join(filter(None, [caption, self._caption]))
            run.log_image(name, self._picture, captions or None)


class Histogram:
    """Of a sequence in `num_bins` equal bins, or the counts and edges that numpy gave."""

    def __init__(self, sequence: Any = None, np_histogram: Any = None, num_bins: int = 64) -> None:
        self._nonfinite, self._sum = 0, math.nan  # Counts alone do not tell the sum.
        extremes = None
        if np_histogram is None:
            import numpy

            values = _media.as_numpy(sequence).ravel()
            finite = values[numpy.isfinite(values)]
            self._nonfinite, self._sum = values.size - finite.size, float(finite.sum(dtype=float))
            extremes = (float(finite.min()), float(finite.max())) if finite.size else None
            np_histogram = numpy.histogram(finite, num_bins)
        counts, edges = np_histogram
        self.histogram, self.bins = _media._listed(counts), _media._listed(edges)
        if len(self.bins) != len(self.histogram) + 1:
            raise ValueError("np_histogram is a pair of counts and edges, with one more edge")
        self._extremes = extremes or (self.bins[0], self.bins[-1])

    def _write(self, run: Run, name: str) -> None:
        if any(count % 1 for count in self.histogram):
            raise ValueError(f'cannot log "{name}": the counts of a histogram are whole numbers')
        counts, (least, most) = map(int, self.histogram), self._extremes
        run._log_buckets(name, self.bins, counts, least, most, self._sum, self._nonfinite)


class Table:
    """Rows under named columns. Its types and its `log_mode` are accepted and not checked."""

    def __init__(
        self,
        columns: Iterable[Any] | None = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        dtype: object = None,
        optional: object = True,
        allow_mixed_types: bool = False,
        log_mode: str | None = "IMMUTABLE",
    ) -> None:
        lines = next((given for given in (dataframe, data, rows) if given is not None), ())
        if found := _media._columns_of(lines):
            columns, lines = found[0], zip(*map(_media._listed, found[1]))
        self.columns = ["Input", "Output", "Expected"] if columns is None else list(columns)
        self.data: list[list[Any]] = []
        for line in lines:
            self.add_data(*line)

    def add_data(self, *data: Any) -> None:
        """Adds a row."""
        if len(data) != len(self.columns):
            raise ValueError(f"the row has {len(data)} cells, and the columns are {self.columns}")
        self.data.append(list(data))

    add_row = add_data

    def add_column(self, name: str, data: Any, optional: bool = False) -> None:
        """Adds a column, with a cell for each row."""
        if not self.columns:
            self.data = [[] for _ in data]
        if len(data) != len(self.data):
            raise ValueError(
                f"the column has {len(data)} cells, and the table {len(self.data)} rows"
            )
        self.columns.append(name)
        for line, cell in zip(self.data, data):
            line.append(cell)

    def add_computed_columns(self, fn: Callable[[int, dict[Any, Any]], Mapping[str, Any]]) -> None:
        """Adds the cells that `fn(index, row)` gives for each row."""
        added = [fn(index, dict(zip(self.columns, line))) for index, line in self.iterrows()]
        for name in added[0] if added else ():
            self.add_column(name, [cells[name] for cells in added])

    def get_column(self, name: Any, convert_to: str | None = None) -> Any:
        """A list, or with `convert_to="numpy"` an array."""
        place = self.columns.index(name)
        cells = [line[place] for line in self.data]
        return _media.as_numpy(cells) if convert_to else cells

    def get_dataframe(self) -> Any:
        """The table in pandas."""
        return __import__("pandas").DataFrame.from_records(self.data, columns=self.columns)

    def iterrows(self) -> Iterator[tuple[int, list[Any]]]:
        """Each row with its index."""
        return enumerate(self.data)

    def __getattr__(self, name: str) -> Lacking:
        if name not in ("cast", "get_index", "index_ref", "set_fk", "set_pk"):
            raise AttributeError(f"a Table has no attribute {name!r}")
        return Lacking(f"Table.{name}")

    def _write(self, run: Run, name: str) -> None:
        """A cell cannot hold a picture, so it names one that goes beside the table."""
        columns = {column: self.get_column(column) for column in self.columns}
        for column, cells in columns.items():
            for index, cell in enumerate(cells):
                if isinstance(cell, Image):
                    cell._write(run, f"{name}/{column}", f"row {index}")
                    cells[index] = f"{name}/{column}, row {index}"
                elif isinstance(cell, Histogram):
                    cells[index] = {"values": cell.histogram, "bins": cell.bins}
                elif isinstance(cell, Lacking):
                    cells[index] = None
        run.log_table(name, columns)
