"""A signal handler's exception can come out of any line, and is never ours to drop or reword.

So an `except` that does either starts with `pass_on_interrupt`, and `suppress` is this one.

If it arrives in a derive function, that function is called once more and the row is finished first.
If it arrives while a commit with a lag waits for its device, the commit counts, and the next call
takes what is due.
"""

from __future__ import annotations

import contextlib
from typing import Any

from steptally._core import _pass_on_interrupt as pass_on_interrupt

__all__ = ["pass_on_interrupt", "suppress"]


class suppress(contextlib.suppress):
    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        if error is None:
            return False
        pass_on_interrupt(error)
        return bool(super().__exit__(kind, error, traceback))
