"""From the arguments of `init` and W&B's variables to an open steptally.Run."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from steptally import _core
from steptally._interrupts import pass_on_interrupt
from steptally._telling import tell
from steptally._tracker.lacking import Lacking
from steptally._tracker.projects import folder_name, sinks_of
from steptally.wandb import _folders
from steptally.wandb._lacking import UsageError
from steptally.wandb._run import LABEL_NAMES, LABELS, Identity, with_labels

_VARIABLES = {"id": "WANDB_RUN_ID", "group": "WANDB_RUN_GROUP", "sinks": "STEPTALLY_SINKS"}
_CHOICES = {
    "mode": ("online", "offline", "disabled", "shared", "dryrun", "run"),
    "resume": ("allow", "must", "never", "auto"),
    "reinit": ("default", "return_previous", "finish_previous", "create_new"),
}
_OFFLINE = ("offline", "dryrun")
_AS_TRUE_AND_FALSE = {"resume": ("auto", None), "reinit": ("finish_previous", "return_previous")}


def choices_of(**arguments: Any) -> dict[str, Any]:
    """Each argument, or else its variable, or else None."""
    return {name: _choice(name, given) for name, given in arguments.items()}


def _choice(name: str, given: Any) -> Any:
    if given is None or given == "" or isinstance(given, Lacking):
        given = os.environ.get(_VARIABLES.get(name, f"WANDB_{name.upper()}")) or None
        if given and name in ("tags", "sinks"):
            return [each.strip() for each in given.split(",") if each.strip()]
    if name in _AS_TRUE_AND_FALSE and str(given).lower() in ("true", "false"):
        return _AS_TRUE_AND_FALSE[name][str(given).lower() == "false"]
    if given is not None and given not in _CHOICES.get(name, [given]):
        raise UsageError(f"{name} is one of {', '.join(_CHOICES[name])}, not {given!r:.100}")
    return given


class Opened(NamedTuple):
    tally: _core.Run
    identity: Identity
    settings: dict[str, Any]
    history: _core.History | None = None  # Of a run that is resumed.


def _without_upload(sinks: list[Any]) -> list[Any]:
    """For `mode="offline"`, of which the sink's SDK knows only by the variable."""
    kept = [each for each in sinks if not isinstance(each, str) or each.split(":")[0] != "wandb"]
    if len(kept) == len(sinks) or os.environ.get("WANDB_MODE") in _OFFLINE:
        return sinks
    tell("the run is offline, so W&B gets nothing until `steptally sync DIR --to wandb`")
    return kept


def _rewind_point(resume_from: str) -> tuple[str, int]:
    id, _, step = resume_from.partition("?_step=")
    if not step.isdecimal():
        raise UsageError(f'resume_from has the form "ID?_step=N", not {resume_from!r:.100}')
    return id, int(step)


def open_run(chosen: dict[str, Any], settings: dict[str, Any]) -> Opened:
    labels = {name: chosen[name] for name in LABEL_NAMES if chosen[name] is not None}
    if "tags" in labels:
        labels["tags"] = (labels["tags"],) if type(labels["tags"]) is str else (*labels["tags"],)
    project_name = str(chosen["project"] or "uncategorized")
    project = Path(chosen["dir"] or "runs").expanduser() / folder_name(project_name)
    id, resume, last_step = chosen["id"], chosen["resume"], None
    if chosen["resume_from"]:
        (id, last_step), resume = _rewind_point(chosen["resume_from"]), "must"
    elif id is None and resume == "auto":
        id = _folders.unfinished_id(project)
    identity = Identity(_folders.generate_id() if id is None else str(id), project_name, labels)
    if chosen["mode"] == "disabled":
        return Opened(_core.Run(backend="serial"), identity, settings)

    name = str(labels.get("name", identity.id))
    folder = project / folder_name(name)
    # The folder tells the name, unless that had to be changed.
    kept = {key: value for key, value in labels.items() if key != "name" or folder.name != name}
    sinks = sinks_of(chosen["sinks"], chosen["project"])
    options = {
        "config": with_labels(settings, labels if LABELS in settings else kept),
        "sinks": _without_upload(sinks) if chosen["mode"] in _OFFLINE else sinks,
        "backend": "serial",
    }
    earlier = _folders.find(project, identity.id) if id is not None and resume else None
    if resume == ("never" if earlier else "must"):
        found = "already a" if earlier else "no"
        raise UsageError(f'resume is "{resume}", and {project} has {found} run with the id {id!r}')
    if earlier:
        try:
            return _reopen(earlier, options, identity, settings, last_step)
        except _core.Error as error:  # As when each rank of a job asks for it.
            pass_on_interrupt(error)
            if resume == "must":
                raise
            tell(f"{error}; this process writes a new run instead")
            identity.id, resume = _folders.generate_id(), None
    tally = _core.Run(folder, resume="new", **options)  # type: ignore[arg-type]
    try:
        _folders.mark(Path(str(tally.dir)), identity.id, resume == "auto")
    except OSError as error:
        pass_on_interrupt(error)
        tell(f"the run's id is not saved, so it cannot be resumed by it: {error}")
    return Opened(tally, identity, settings)


def _reopen(
    folder: Path, options: Any, identity: Identity, settings: dict[str, Any], last_step: int | None
) -> Opened:
    options = {**options, "_is_reopened": True}
    tally = _core.Run(folder, **options)
    if last_step is not None:
        tally.rewind(last_step + 1)
    history = _core.read(folder)
    earlier = history.config
    if isinstance(labels := earlier.pop(LABELS, None), dict):
        kept = {key: labels.pop(key) for key in LABEL_NAMES if key in labels}
        identity.labels = {**kept, "tags": tuple(kept.get("tags", ())), **identity.labels}
    if labels not in (None, {}):  # The script has a setting of that name.
        earlier[LABELS] = labels
    return Opened(tally, identity, {**earlier, **settings}, history)
