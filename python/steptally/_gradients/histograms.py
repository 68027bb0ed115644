"""Run.log_histograms.

Each rank logs the parts that it holds, with the number of its copy of the model. The commit's
exchange joins the parts of each name, and of several copies keeps the lowest.

Several calls in one window are pooled. A complex tensor gives its real and imaginary parts
together. DeepSpeed's ZeRO keeps gradients out of reach, and its stage 3 parameters too; those get
one warning.
"""

from __future__ import annotations

import torch

from steptally._core import Run, _Scope
from steptally._gradients.calls import layout_of, own_parts, tell_of_deepspeed, tell_what_is_missing


def _as_counted(tensor: torch.Tensor) -> torch.Tensor:
    """A device counts only floats, which hold the small integers of quantised weights exactly."""
    if tensor.layout is not torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_complex():
        return torch.view_as_real(tensor.resolve_conj())
    return tensor if tensor.is_floating_point() or tensor.element_size() > 2 else tensor.float()


def log_histograms(run: Run | _Scope, model: torch.nn.Module, of: str = "gradients") -> None:
    if isinstance(model, str) or hasattr(model, "__array__"):
        raise TypeError(
            f"log_histograms() takes a torch.nn.Module, not {type(model).__name__}; for other "
            'values, write log_samples(name, values, reduce="histogram")'
        )
    if not isinstance(of, str) or of not in ("gradients", "parameters"):
        kind = ValueError if isinstance(of, str) else TypeError
        raise kind(f"log_histograms() takes of='gradients' or of='parameters', not {of!r:.100}")
    layout = layout_of(model, "log_histograms", of == "parameters")
    if layout.is_under_deepspeed:
        tell_of_deepspeed(run, layout, "histogram")
        return
    parts, copy_number = own_parts(run, layout)
    for part in parts:
        run._log_histogram(f"{of}/{part.name}", _as_counted(part.tensor.detach()), copy_number)
    tell_what_is_missing(run, model, layout, "histogram")
