"""How the extension hears that this process forks or ends, and whether an exception ended it.

An exception that ends a script or a `multiprocessing` child marks its open runs failed, with a
warning. In such a child, so does `sys.exit(1)`. An error at an interactive prompt does not count.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

_watched: int | None = None  # The process that has the hooks.
_bootstrap: FrameType | None = None  # If multiprocessing started it, the call that runs its target.


def watch(at_exit: Callable[[], None], in_fork: Callable[[], None]) -> None:
    global _watched, _bootstrap
    if _watched != os.getpid():
        if _watched is None:
            os.register_at_fork(after_in_child=in_fork)
        atexit.register(at_exit)
        _watched, _bootstrap = os.getpid(), None
    if _bootstrap is None and (frame := _find_bootstrap()):
        # A process that multiprocessing has forked may leave through these hooks alone.
        sys.modules["multiprocessing.util"].Finalize(None, at_exit, exitpriority=0)
        _bootstrap = frame


def before_exit(hook: Callable[[], None]) -> None:
    """Once a run has opened: has `hook` called at exit while the runs are still open."""
    atexit.unregister(hook)
    atexit.register(hook)
    if _bootstrap is not None:
        sys.modules["multiprocessing.util"].Finalize(None, hook, exitpriority=1)


def _find_bootstrap() -> FrameType | None:
    process = sys.modules.get("multiprocessing.process")
    if process is None or process.parent_process() is None:
        return None
    frame = sys._current_frames().get(sys.modules["threading"].main_thread().ident)
    while frame and frame.f_code is not process.BaseProcess._bootstrap.__code__:
        frame = frame.f_back
    return frame


def _of_child(bootstrap: FrameType) -> BaseException | None:
    """multiprocessing catches everything, and turns an exception into the exit code 1."""
    _, error, traceback = sys.exc_info()
    if traceback is None or traceback.tb_frame is not bootstrap:
        # From Python 3.13 on, the hooks run when only that code is left.
        has_failed = bootstrap.f_locals.get("exitcode") == 1
    elif not isinstance(error, SystemExit):
        return error
    elif (has_failed := error.code == 1) and isinstance(error.__context__, Exception):
        return error.__context__  # torch.multiprocessing has caught it first.
    return ChildProcessError("the process ends with the exit code 1") if has_failed else None


def uncaught() -> BaseException | None:
    """The exception that is ending this process, if one is."""
    if _bootstrap is not None:
        return _of_child(_bootstrap)
    # A prompt, a test runner and a GUI keep here what they have shown and survived. The last two
    # have caught it above the bottom of the stack.
    traceback = getattr(sys, "last_traceback", None)
    if hasattr(sys, "ps1") or (traceback and traceback.tb_frame.f_back):
        return None
    return getattr(sys, "last_value", None)
