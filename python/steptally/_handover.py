"""Where the steptally program hands over the jobs that need Python (cli/files/handover.h)."""

from __future__ import annotations

import importlib
import sys

from steptally._core import Error

# Each job's module has a main(), which takes the job's words and gives the exit status.
_JOBS = {"serve": "steptally._serve", "sync": "steptally._sync"}
_TROUBLE = 2


def main() -> int:
    job, *words = sys.argv[1:] or [""]
    try:
        if job not in _JOBS:
            raise Error("this script is for the steptally program to call; run steptally --help")
        status: int = importlib.import_module(_JOBS[job]).main(*words)
    except Error as error:
        print(f"steptally: {error}", file=sys.stderr)
        return _TROUBLE
    except KeyboardInterrupt:
        return 130
    return status
