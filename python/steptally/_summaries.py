"""The `add_*` methods of torch's SummaryWriter. Each call is a row of its own, at its own step.

Their arguments for bins and for axes are numpy's, so histograms and images import it.
"""

from __future__ import annotations

import functools
import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from steptally._core import Run, Warning

Values = tuple[tuple[str, Any], ...]


def _not_kept(method: str, advice: str = "") -> Callable[..., None]:
    advice = advice or "write it with a TensorBoard writer or logger of its own"

    def ignore(self: Summaries, *arguments: Any, **options: Any) -> None:
        if method not in self._told:
            self._told |= {method}
            message = f"steptally does not keep what {method} is given; {advice}"
            try:
                warnings.warn(message, Warning, stacklevel=2)
            except Warning:  # A filter has made it an error, which would end the job.
                print(message, file=sys.stderr)

    ignore.__name__, ignore.__doc__ = method, "Keeps nothing, and says so once."
    return ignore


class Summaries:
    """A subclass says where the rows go."""

    _told: frozenset[str] = frozenset()

    def _write_aside(self, step: int, wall_time: float, values: Values, packed: bytes) -> None:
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
    add_histogram_raw = _not_kept("add_histogram_raw", "give the values to add_histogram")
    add_hparams = _not_kept("add_hparams", "use update_config and add_scalar")
    add_image_with_boxes = _not_kept("add_image_with_boxes", "draw the boxes, and use add_image")
    add_mesh = _not_kept("add_mesh")
    add_onnx_graph = _not_kept("add_onnx_graph")
    add_pr_curve = _not_kept("add_pr_curve")
    add_pr_curve_raw = _not_kept("add_pr_curve_raw")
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
