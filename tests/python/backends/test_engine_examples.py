"""The examples that train on an engine, started as their first lines say."""

import os
import subprocess
import sys
from fractions import Fraction

import pytest

import steptally
from support.engines import ENGINES, horovodrun, mpirun
from support.paths import NATIVE, ROOT
from support.ranks import PATIENCE, free_port


def commands_for(engine):
    script = [sys.executable, ROOT / "examples" / f"{engine}_trainer.py"]
    if engine == "mpi":
        return [[*mpirun(2), NATIVE / "examples" / "mpi_trainer"]]
    if engine == "horovod":
        return [[*horovodrun(2), *script]]
    address = f"127.0.0.1:{free_port()}"
    return [[*script, "--rank", rank, "--coordinator", address] for rank in "01"]


@pytest.mark.parametrize("engine", [each for each in ENGINES if each in ("mpi", "horovod", "jax")])
def test_the_example_logs_the_loss_of_both_ranks(engine, tmp_path):
    # If MPI was ever started in this process, it left variables on which mpirun exits. They are in
    # C's environment, and not in Python's copy.
    processes = [
        subprocess.Popen([*command, tmp_path], stdout=subprocess.PIPE, text=True, env=os.environ)
        for command in commands_for(engine)
    ]
    try:
        printed = "".join(process.communicate(timeout=PATIENCE)[0] for process in processes)
    finally:
        for process in processes:
            process.terminate()
    assert {process.returncode for process in processes} == {0}
    assert printed.count("slope 2.99") == 1

    history = steptally.read(tmp_path)
    points = [Fraction(point, batch) for batch in (8, 16) for point in range(1, batch + 1)]
    assert history["loss"].values[0] == pytest.approx(float(sum((3 * x) ** 2 for x in points) / 24))
    assert list(history["samples"].values) == [24] * 100
