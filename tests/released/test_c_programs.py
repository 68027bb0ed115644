"""A program that was built for a release does the same with today's shared libraries."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.engines import mpirun
from support.paths import NATIVE
from support.reading import points, read_with_warnings

SIZED_STRUCTS = Path(__file__).with_name("sized_structs.c")


def libraries(native):
    return [native / "src", native / "src" / "mpi"]


def outcome(command, native, folder):
    """What the program prints and logs. It has no path to the libraries but the one given here."""
    environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries(native)))}
    printed = subprocess.check_output([*command, folder], env=environment, text=True)
    history, warnings = read_with_warnings(folder)
    return printed.splitlines(), points(history), history.config, history.status, warnings


@pytest.mark.parametrize("name", ["trainer.c", "mpi_trainer.c", SIZED_STRUCTS.name])
def test_a_program_prints_and_logs_what_it_did(release, tmp_path, name):
    source = SIZED_STRUCTS if name == SIZED_STRUCTS.name else release.source / "examples" / name
    program = tmp_path / "program"
    build = ["cc", source, "-o", program, f"-I{release.source}/include"]
    build += [*(f"-L{folder}" for folder in libraries(release.native)), "-lsteptally"]
    command = [program]
    if name.startswith("mpi"):
        build = ["mpicc", *build[1:], "-lsteptally_mpi"]
        command = [*mpirun(2), program]
    subprocess.check_call(build)

    then = outcome(command, release.native, tmp_path / "then")
    assert then[0] and then[1]
    assert outcome(command, NATIVE, tmp_path / "today") == then


def test_the_program_has_every_struct_that_may_grow(release):
    record = (release.source / "tests" / "interface.txt").read_text()
    sized = set(re.findall(r"^struct (\w+)\.size: size_t, at 0$", record, re.M))
    assert sized
    assert sized <= set(re.findall(r"\w+", SIZED_STRUCTS.read_text()))
