"""The `add_*` methods of torch's SummaryWriter. Each call keeps its own step.

Their arguments for bins and for axes are numpy's, so histograms and images import it.
"""

from __future__ import annotations

import functools
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from steptally._core import Run, Warning

Values = tuple[tuple[str, Any], ...]


def tell(message: str, stacklevel: int) -> None:
    try:
        warnings.warn(message, Warning, stacklevel=stacklevel + 1)
    except Warning:  # A filter has made it an error, which would end the job.
        print(message, file=sys.stderr)


def _not_kept(method: str) -> Callable[..., None]:
    advice = "write it with a TensorBoard writer or logger of its own"

    def ignore(self: Summaries, *arguments: Any, **options: Any) -> None:
        if method not in self._told:
            self._told |= {method}
            tell(f"steptally does not keep what {method} is given; {advice}", 2)

    ignore.__name__, ignore.__doc__ = method, "Keeps nothing, and says so once."
    return ignore


class Summaries:
    """A subclass says where the rows go."""

    _told: frozenset[str] = frozenset()

    def _write_aside(self, step: int, wall_time: float, values: Values, packed: bytes) -> None:
        raise NotImplementedError

    def _configure(self, values: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def _add(self, step: Any, walltime: Any, values: Values = (), packed: bytes = b"") -> None:
        wall_time = time.time() if walltime is None else float(walltime)
        self._write_aside(0 if step is None else int(step), wall_time, values, packed)

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Adds a point to the series `tag`. It is exact, whatever the last two arguments say."""
        self._add(global_step, walltime, ((tag, scalar_value),))

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Adds a point to the series `main_tag/key` for each key."""
        values = tuple((f"{main_tag}/{key}", value) for key, value in tag_scalar_dict.items())
        self._add(global_step, walltime, values)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """`bins` is "tensorflow", or as for `numpy.histogram`."""
        self._add(global_step, walltime, packed=_pack_histogram(tag, values, bins, max_bins))

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: int,
        sum: float,
        sum_squares: float,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Each limit is a bucket's upper edge. `num` and `sum_squares` are not kept."""
        packed = _pack_raw(tag, float(min), float(max), float(sum), bucket_limits, bucket_counts)
        self._add(global_step, walltime, packed=packed)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Adds the first to the config, and the second as points."""
        self._add(global_step, None, tuple(metric_dict.items()))
        self._configure(hparam_dict)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Adds a table with a row for each threshold."""
        count = min(num_thresholds, 127)
        columns = _count_outcomes(_array(labels), _array(predictions), weights, count)
        self._add(global_step, walltime, packed=_pack_curve(tag, columns))

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Adds a table with a row for each threshold."""
        positives = true_positive_counts, false_positive_counts
        columns = *positives, true_negative_counts, false_negative_counts, precision, recall
        self._add(global_step, walltime, packed=_pack_curve(tag, columns))

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Adds a text."""
        self._add(global_step, walltime, packed=Run._pack_text(tag, text_string))

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Black to white is 0 to 255 in uint8, and 0 to 1 in any other type."""
        pixels = _pixels(tag, _array(img_tensor), dataformats)
        self._add(global_step, walltime, packed=Run._pack_image(tag, pixels))

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Adds a batch as one image, with eight to a line."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Any = None,
    ) -> None:
        """Outlines each (left, top, right, bottom) in red. The labels make the caption."""
        pixels = _outline(_pixels(tag, _array(img_tensor), dataformats), _array(box_tensor))
        caption = labels if labels is None or isinstance(labels, str) else ", ".join(labels)
        self._add(global_step, walltime, packed=Run._pack_image(tag, pixels, caption))

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Adds a matplotlib figure, or a list of them of one size, as an image."""
        figures = figure if isinstance(figure, list) else [figure]
        self.add_image(tag, [_draw(each, close) for each in figures], global_step, walltime, "NHWC")

    add_audio = _not_kept("add_audio")
    add_custom_scalars = _not_kept("add_custom_scalars")
    add_custom_scalars_marginchart = _not_kept("add_custom_scalars_marginchart")
    add_custom_scalars_multilinechart = _not_kept("add_custom_scalars_multilinechart")
    add_embedding = _not_kept("add_embedding")
    add_graph = _not_kept("add_graph")
    add_mesh = _not_kept("add_mesh")
    add_onnx_graph = _not_kept("add_onnx_graph")
    add_tensor = _not_kept("add_tensor")
    add_video = _not_kept("add_video")


def _array(values: Any) -> Any:
    import numpy

    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # numpy lacks most of those.
            values = values.float()
    return numpy.asarray(values)


@functools.cache
def _tensorflow_edges() -> Any:
    """Each is a tenth further from 0 than the one before."""
    import numpy

    edges = numpy.cumprod([1e-12, *[1.1] * 800])
    edges = edges[edges < 1e20]
    return numpy.concatenate([-edges[::-1], [0], edges])


def _pack_histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> bytes:
    import numpy

    values = _array(values).astype(float).ravel()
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


def _pack_raw(tag: str, low: float, high: float, total: float, limits: Any, counts: Any) -> bytes:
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


def _count_outcomes(labels: Any, predictions: Any, weights: Any, count: int) -> Iterable[Any]:
    """The columns of a curve, where a prediction is positive from each threshold on."""
    import numpy

    buckets = numpy.floor(predictions * (count - 1))
    weights = 1.0 if weights is None else _array(weights)

    def from_each_threshold(shares: Any) -> Any:
        counts, _ = numpy.histogram(buckets, count, (0, count - 1), weights=shares * weights)
        return counts[::-1].cumsum()[::-1]

    labels = labels.astype(float)
    hits, false_alarms = from_each_threshold(labels), from_each_threshold(1 - labels)
    precision, recall = (hits / numpy.maximum(of, 1e-7) for of in (hits + false_alarms, hits[0]))
    return hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, precision, recall


def _pack_curve(tag: str, columns: Iterable[Any]) -> bytes:
    outcomes = "true_positives", "false_positives", "true_negatives", "false_negatives"
    names = "threshold", *outcomes, "precision", "recall"
    lines = list(zip(*(_array(column).tolist() for column in columns)))
    last = max(len(lines) - 1, 1)
    rows = [dict(zip(names, (index / last, *line))) for index, line in enumerate(lines)]
    return Run._pack_table(tag, rows)


def _outline(pixels: Any, boxes: Any) -> Any:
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


def _pixels(tag: str, image: Any, dataformats: str) -> Any:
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


def _draw(figure: Any, close: bool) -> Any:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = _array(canvas.buffer_rgba())[..., :3]
    if close and (pyplot := sys.modules.get("matplotlib.pyplot")):
        pyplot.close(figure)
    return pixels
