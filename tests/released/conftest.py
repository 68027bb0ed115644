"""Each test here runs once for each commit in releases.txt.

A job is a function of a test module. It runs in fresh processes, under the release's package or
under today's, so it uses only what every release has made public. It reaches the adapters as
attributes of `steptally`, because a class that it imported would travel under its private name.
"""

import subprocess
from pathlib import Path

import pytest

from support.paths import ROOT
from support.ranks import run_on_ranks

COMMITS = Path(__file__).with_name("releases.txt").read_text().split()


class Release:
    def __init__(self, commit):
        built = subprocess.check_output([ROOT / "scripts" / "build-release", commit], text=True)
        folder = Path(built.strip())
        self.source, self.native = folder / "source", folder / "native"
        self.python, self.program = folder / "env/bin/python", folder / "env/bin/steptally"
        where = "import steptally; print(steptally.__file__)"
        assert subprocess.check_output([self.python, "-c", where], text=True).startswith(
            str(folder)
        )

    def run(self, world_size, job, *arguments, **options):
        """As run_on_ranks, under the release's package."""
        return run_on_ranks(world_size, job, *arguments, python=self.python, **options)


@pytest.fixture(scope="session", params=COMMITS)
def release(request):
    return Release(request.param)
