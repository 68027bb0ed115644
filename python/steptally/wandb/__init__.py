"""`import steptally.wandb as wandb`: W&B's calls, with W&B's meaning, into a run log.

It needs no wandb package, and never communicates. docs/switching.md lists what differs.

These differ too:

- A run without a project is in "uncategorized", and one without a name goes by its id. A name that
  is taken gets -2, -3 and so on. A slash, a control character or a leading dot becomes "_", and the
  config then has the name under `wandb`, which wins over a setting of that name.
- The variables are WANDB_ with PROJECT, NAME, DIR, RUN_ID, RESUME, RESUME_FROM, REINIT, MODE,
  ENTITY, RUN_GROUP, JOB_TYPE, TAGS, NOTES and CONFIG_PATHS.
- mode="disabled" writes nothing and feeds no sink. "offline" leaves out the W&B sink, with a
  warning, unless WANDB_MODE says so too. `run.url` is always None.
- Without `resume` or `resume_from`, an id that is taken starts another run, which the W&B sink adds
  to W&B's run of that id. "allow" starts one with a new id, and a warning, while another process
  writes that run.
- A setting may change without `allow_val_change`. A YAML file of settings needs PyYAML.
- What a forked process logs to its parent's run is dropped with a warning. It may start its own.
- `init` wraps `sys.exit` to learn the exit code, by which a run without `finish` ends.
- "epoch" also sets the epoch of the rows from there on. A bool is 0 or 1, and None is nothing. A
  list that is not of numbers is kept as JSON. What cannot be kept gets one warning, and the rest of
  its row stays.
- An Image's file must be a PNG or a JPEG. A Table or a DataFrame is written whole each time,
  without checks of types, and an Image in a cell goes beside it, as name/column.
- A Histogram counts NaNs and infinities apart. From `np_histogram`, the counts must be whole and
  the sum is NaN.
- The summary lists flat names, and `del` does not reach the run log. For `define_metric(summary=)`,
  `finish` writes summary/NAME/min and so on, which a NaN makes NaN.
- Before a `step_metric` has a value, and from its first that is not whole, points keep W&B's step.
  `hidden` and `step_sync` change nothing.
- `watch` calls `log_histograms`, for parameters too. So the buckets are ours, gradients are as
  accumulated and averaged by DDP, and several in one row are pooled. A sharded model gets a warning
  instead.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

from steptally import _process
from steptally._tracker.lacking import Lacking, tell_lacking
from steptally._tracker.media import Histogram, Image, Table
from steptally.wandb import _lacking, _opening
from steptally.wandb._config import Config, default_settings, settings_of
from steptally.wandb._folders import generate_id
from steptally.wandb._lacking import CommError, Error, UsageError
from steptally.wandb._metrics import Metric, Metrics
from steptally.wandb._run import Run
from steptally.wandb._summary import Summary

__all__ = [
    "CommError",
    "Config",
    "Error",
    "Histogram",
    "Image",
    "Run",
    "Table",
    "UsageError",
    "config",
    "define_metric",
    "finish",
    "init",
    "log",
    "run",
    "summary",
    "unwatch",
    "watch",
]
__version__ = "0.32.0"  # That of the SDK whose meaning this has. Scripts compare it.


def _refuse(*arguments: object) -> NoReturn:
    raise Error("there is no run; call wandb.init() first")


_NO_RUN = None, Config((), _refuse), Summary(Metrics(), _refuse)

run: Run | None
run, config, summary = _NO_RUN
_open_runs: list[Run] = []
_exit_code: Any = None  # The latest that sys.exit was given.


def init(
    entity: str | None = None,
    project: str | None = None,
    dir: str | os.PathLike[str] | None = None,
    id: str | None = None,
    name: str | None = None,
    notes: str | None = None,
    tags: Iterable[str] | None = None,
    config: Any = None,
    *,
    config_exclude_keys: Iterable[str] | None = None,
    config_include_keys: Iterable[str] | None = None,
    group: str | None = None,
    job_type: str | None = None,
    mode: str | None = None,
    reinit: bool | str | None = None,
    resume: bool | str | None = None,
    resume_from: str | None = None,
    sinks: Any = None,
    **others: Any,
) -> Run:
    """Starts a run in `<dir, or "runs">/<project>/<name>`. `sinks` are those of steptally.Run."""
    chosen = _opening.choices_of(
        entity=entity,
        project=project,
        dir=dir,
        id=id,
        name=name,
        notes=notes,
        tags=tags,
        group=group,
        job_type=job_type,
        mode=mode,
        reinit=reinit,
        resume=resume,
        resume_from=resume_from,
        sinks=sinks,
    )
    for option, value in others.items():
        is_meaningless = option in ("allow_val_change", "anonymous", "force")
        if value and not is_meaningless and not isinstance(value, Lacking):
            tell_lacking(f"init({option}=)")
    left_out, kept = set(config_exclude_keys or ()), set(config_include_keys or ())
    settings = default_settings()
    for key, value in settings_of(config).items():
        if key not in left_out and (key in kept or not kept):
            settings[key] = value

    if previous := _previous_run(chosen["reinit"], chosen["resume"]):
        return previous
    started = Run(*_opening.open_run(chosen, settings), _forget)
    _open_runs.append(started)
    _process.before_exit(_finish_at_exit)
    _watch_exit_code()
    if chosen["reinit"] != "create_new":
        globals().update(run=started, config=started.config, summary=started.summary)
    return started


def _previous_run(reinit: str | None, resume: str | None) -> Run | None:
    """The open run that `init` returns in place of a new one, once `reinit` has had its way."""
    ours = [each for each in _open_runs if each._pid == os.getpid() and not each.disabled]
    if not ours or reinit == "create_new":
        return None
    is_in_notebook = "ipykernel" in sys.modules
    if reinit == "finish_previous" or (reinit != "return_previous" and is_in_notebook):
        for each in ours:
            each.finish()
        return None
    if resume == "must":
        raise UsageError(f"cannot resume a run while {ours[-1].name} is open; finish() that first")
    return ours[-1]


def _forget(finished: Run) -> None:
    global run, config, summary
    _open_runs.remove(finished)
    if run is finished:
        run, config, summary = _NO_RUN


@functools.cache
def _watch_exit_code() -> None:
    """Python tells no exit hook of the code, so this wraps sys.exit, as W&B does."""
    leave: Callable[[Any], NoReturn] = sys.exit

    @functools.wraps(leave)
    def exit(status: Any = None, /) -> NoReturn:
        global _exit_code
        if threading.current_thread() is threading.main_thread():
            _exit_code = status
        leave(status)

    sys.exit = exit


def _finish_at_exit() -> None:
    failure = _process.uncaught()
    for each in _open_runs[::-1]:
        if failure is None:
            each.finish(_exit_code)
        else:
            each._end(failure)


def _current() -> Run:
    return _refuse() if run is None else run


def log(data: Mapping[str, Any], step: Any = None, commit: bool | None = None) -> None:
    """`Run.log` of `wandb.run`."""
    _current().log(data, step, commit)


def define_metric(*arguments: Any, **options: Any) -> Metric:
    """`Run.define_metric` of `wandb.run`."""
    return _current().define_metric(*arguments, **options)


def watch(*arguments: Any, **options: Any) -> None:
    """`Run.watch` of `wandb.run`."""
    _current().watch(*arguments, **options)


def unwatch(models: Any = None) -> None:
    """`Run.unwatch` of `wandb.run`."""
    _current().unwatch(models)


def finish(exit_code: int | None = None, quiet: bool | None = None) -> None:
    """`Run.finish` of `wandb.run`, if there is one."""
    if run is not None:
        run.finish(exit_code)


def _say(string: str = "", *arguments: object, **options: object) -> None:
    print(string, file=sys.stderr)


# The other names by which scripts reach these.
join = finish
termlog = termwarn = termerror = _say
errors = SimpleNamespace(
    Error=Error,
    UsageError=UsageError,
    CommError=CommError,
    AuthenticationError=CommError,
    UnsupportedError=UsageError,
)
util = Lacking("util", generate_id=generate_id)
sdk = wandb_sdk = wandb_run = Lacking("sdk", generate_id=generate_id, Run=Run, Config=Config)


def __getattr__(name: str) -> Any:
    if name == "data_types":
        return sys.modules[__name__]
    if name not in _lacking.OF_MODULE:
        raise AttributeError(f"module 'steptally.wandb' has no attribute {name!r}")
    return Lacking(name)
