"""The `add_*` methods of torch's SummaryWriter. Each call keeps its own step."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

from steptally import _summary_arrays as arrays
from steptally._core import Run
from steptally._media import as_numpy
from steptally._telling import tell

Values = tuple[tuple[str, Any], ...]


def _not_kept(method: str) -> Callable[..., None]:
    advice = "write it with a TensorBoard writer or logger of its own"

    def ignore(self: Summaries, *arguments: Any, **options: Any) -> None:
        if method not in self._told:
            self._told |= {method}
            tell(f"steptally does not keep what {method} is given; {advice}")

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
        self._add(global_step, walltime, packed=arrays.pack_histogram(tag, values, bins, max_bins))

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
        packed = arrays.pack_raw(
            tag, float(min), float(max), float(sum), bucket_limits, bucket_counts
        )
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
        columns = arrays.count_outcomes(as_numpy(labels), as_numpy(predictions), weights, count)
        self._add(global_step, walltime, packed=arrays.pack_curve(tag, columns))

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
        self._add(global_step, walltime, packed=arrays.pack_curve(tag, columns))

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
        pixels = arrays.pixels_of(tag, as_numpy(img_tensor), dataformats)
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
        pixels = arrays.outline(
            arrays.pixels_of(tag, as_numpy(img_tensor), dataformats), as_numpy(box_tensor)
        )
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
        self.add_image(
            tag, [arrays.draw(each, close) for each in figures], global_step, walltime, "NHWC"
        )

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
