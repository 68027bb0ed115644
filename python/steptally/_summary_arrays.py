"""From the arrays that a SummaryWriter is given to histograms, tables and pixels.

Its arguments for bins and for axes are numpy's, so these functions import it.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterable
from typing import Any

from steptally._core import Run
from steptally._media import as_numpy


@functools.cache
def _tensorflow_edges() -> Any:
    """Each is a tenth further from 0 than the one before."""
    import numpy

    edges = numpy.cumprod([1e-12, *[1.1] * 800])
    edges = edges[edges < 1e20]
    return numpy.concatenate([-edges[::-1], [0], edges])


def pack_histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> bytes:
    import numpy

    values = as_numpy(values).astype(float).ravel()
    if not values.size:
        raise ValueError(f'cannot log "{tag}": a histogram needs at least one value')
    finite = values[numpy.isfinite(values)]
    nonfinite = values.size - finite.size
    if not finite.size:
        return Run._pack_buckets(tag, [0], [], math.nan, math.nan, 0, nonfinite)
    low, high = finite.min(), finite.max()
    if isinstance(bins, str) and bins == "tensorflow":
        bins = _tensorflow_edges()
        if low < bins[0] or high > bins[-1]:  # Gradients that explode must still be counted.
            bins = numpy.union1d(bins, [min(low, bins[0]), max(high, bins[-1])])
    counts, edges = numpy.histogram(finite, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = numpy.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = numpy.add.reduceat(counts, starts), numpy.append(edges[starts], edges[-1])
    edges = numpy.nan_to_num(edges, neginf=min(low, edges[1]), posinf=max(high, edges[-2]))
    used = numpy.flatnonzero(counts)
    first, end = (used[0], used[-1] + 1) if used.size else (0, 0)
    edges, counts = edges[first : end + 1].tolist(), counts[first:end].tolist()
    return Run._pack_buckets(tag, edges, counts, low, high, finite.sum(), nonfinite)


def pack_raw(tag: str, low: float, high: float, total: float, limits: Any, counts: Any) -> bytes:
    edges, counts = [float(limit) for limit in limits], [round(float(count)) for count in counts]
    if len(edges) != len(counts):
        raise ValueError(f'cannot log "{tag}": give as many bucket_limits as bucket_counts')
    if not counts or counts[0]:
        edges.insert(0, min([low, *edges[:1]]))
    else:  # An empty first bucket only says where the next begins.
        del counts[0]
    finite = [edge for edge in (low, high, *edges) if math.isfinite(edge)] or [0]
    least, most = min(finite), max(finite)
    edges = [min(max(edge, least), most) for edge in edges]
    return Run._pack_buckets(tag, edges, counts, low, high, total)


def count_outcomes(labels: Any, predictions: Any, weights: Any, count: int) -> Iterable[Any]:
    """The columns of a curve, where a prediction is positive from each threshold on."""
    import numpy

    buckets = numpy.floor(predictions * (count - 1))
    weights = 1.0 if weights is None else as_numpy(weights)

    def from_each_threshold(shares: Any) -> Any:
        counts, _ = numpy.histogram(buckets, count, (0, count - 1), weights=shares * weights)
        return counts[::-1].cumsum()[::-1]

    labels = labels.astype(float)
    hits, false_alarms = from_each_threshold(labels), from_each_threshold(1 - labels)
    precision, recall = (hits / numpy.maximum(of, 1e-7) for of in (hits + false_alarms, hits[0]))
    return hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, precision, recall


def pack_curve(tag: str, columns: Iterable[Any]) -> bytes:
    outcomes = "true_positives", "false_positives", "true_negatives", "false_negatives"
    names = "threshold", *outcomes, "precision", "recall"
    lines = list(zip(*(as_numpy(column).tolist() for column in columns)))
    last = max(len(lines) - 1, 1)
    rows = [dict(zip(names, (index / last, *line))) for index, line in enumerate(lines)]
    return Run._pack_table(tag, rows)


def outline(pixels: Any, boxes: Any) -> Any:
    """A copy in RGB, with lines of two pixels."""
    import numpy

    pixels = pixels[..., [0, 0, 0] if pixels.shape[-1] == 1 else [0, 1, 2]]
    y, x = numpy.ogrid[: pixels.shape[1], : pixels.shape[2]]
    for left, top, right, bottom in boxes.reshape(-1, 4).round().tolist():
        depth = numpy.minimum(
            numpy.minimum(x - left, right - x), numpy.minimum(y - top, bottom - y)
        )
        pixels[:, (depth >= 0) & (depth < 2)] = 255, 0, 0
    return pixels


def pixels_of(tag: str, image: Any, dataformats: str) -> Any:
    """As uint8, with the axes NHWC."""
    import numpy

    axes = dataformats.upper()
    if sorted(axes) not in map(sorted, ("HW", "HWC", "NHWC")) or len(axes) != image.ndim:
        raise ValueError(
            f'cannot log "{tag}": the shape {image.shape} does not fit dataformats='
            f"{dataformats!r}; name each axis, in some order of HW, CHW or NCHW"
        )
    for lacking in sorted(set("NC") - set(axes)):
        image, axes = image[None], lacking + axes
    image = image.transpose([axes.index(axis) for axis in "NHWC"])
    if not 1 <= image.shape[-1] <= 4:
        raise ValueError(
            f'cannot log "{tag}": with dataformats={dataformats!r} the image has '
            f"{image.shape[-1]} channels, and may have 1 to 4; give the order of its axes"
        )
    if image.dtype != numpy.uint8:
        image = numpy.nan_to_num(image.astype(numpy.float32).clip(0, 1) * 255).astype(numpy.uint8)
    # Two channels, grey and alpha, could pass for a width.
    return image[..., [0, 0, 0, 1]] if image.shape[-1] == 2 else image


def draw(figure: Any, close: bool) -> Any:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = as_numpy(canvas.buffer_rgba())[..., :3]
    if close and (pyplot := sys.modules.get("matplotlib.pyplot")):
        pyplot.close(figure)
    return pixels
