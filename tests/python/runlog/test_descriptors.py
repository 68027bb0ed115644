"""Jobs that are started with a standard descriptor closed, as by `2>&-`."""

import os
import subprocess
import sys

import pytest

import steptally
from support.program import PROGRAM

JOB = """
import ctypes, os, sys
import steptally

folder, closed = sys.argv[1], list(map(int, sys.argv[2:]))
for number in closed:
    os.close(number)
with steptally.Run(folder, sinks=["csv", "jsonl", "tensorboard", "mlflow"]) as run:
    for step in range(30):
        run.log("loss", step)
        run.commit()
        run.flush()
        for number in closed:
            if ctypes.CDLL(None).write(number, b"a native library's warning", 26) != -1:
                os._exit(10 + number)
"""


@pytest.mark.parametrize("closed", ["2", "0 1 2"])
def test_what_a_library_prints_reaches_no_file_or_socket_of_the_run(
    tmp_path, closed, mlflow_proxy, mlflow_server, mlflow_experiment
):
    subprocess.run([sys.executable, "-c", JOB, tmp_path, *closed.split()], check=True)
    for path in tmp_path, tmp_path / "metrics.csv":
        assert list(steptally.read(path)["loss"].values) == list(range(30))
    assert len(mlflow_server.history(mlflow_server.only_run(mlflow_experiment), "loss")) == 30


def test_what_python_opens_for_the_package_gets_no_standard_descriptor():
    job = "import os, socket, steptally; os._exit(socket.socket().detach())"
    closing = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh"]
    assert subprocess.run([*closing, sys.executable, "-c", job]).returncode == 3


def test_the_program_fails_when_its_output_is_closed(tmp_path):
    with steptally.Run(tmp_path) as run:
        run.log("loss", 1.0)
    before = (tmp_path / "run.tally").read_bytes()
    for output in "-", "/dev/stdout":
        command = [PROGRAM, "export", tmp_path, "-o", output]
        done = subprocess.run(command, preexec_fn=lambda: os.close(1), stderr=subprocess.PIPE)
        assert (done.returncode, b"cannot write" in done.stderr) == (2, True)
    assert (tmp_path / "run.tally").read_bytes() == before
