"""`steptally.log`, `log_dict` and `log_samples`, which go to the current run.

While Lightning or Trainer is at work, that is `engine.run` or `callback.run`. With Lightning's
logger but no engine, it is `logger.experiment` on rank 0, and the other ranks have none.
"""

from steptally._core import Run, _forwarders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    _run = Run()
    log, log_dict, log_samples = _run.log, _run.log_dict, _run.log_samples


def _traced_call(function: "Any", /, *arguments: object, **options: object) -> None:
    """What torch.compile takes these functions to be."""
    from steptally import _compiled

    _compiled.call(function.__name__, arguments, options)


if not TYPE_CHECKING:
    log, log_dict, log_samples = _forwarders(_traced_call)
    for _name in ("log", "log_dict", "log_samples"):
        vars(globals()[_name]).update(
            __module__="steptally",
            __name__=_name,
            __doc__=f"`Run.{_name}` of the current run. It does nothing when there is none.",
        )
