"""Past each limit of docs/limits.md, in a process with little memory and processor time.

The limits that only C can reach cheaply are in tests/c/run/test_limits.c.
"""

import re
import subprocess
import sys
import textwrap

import pytest

import steptally
from support.program import PROGRAM, write_table
from support.thread_ranks import run_on_threads

CPU_SECONDS = 60
PRELUDE = """
import os, sys, warnings
import steptally

warnings.simplefilter("error")

def nested(depth, leaf, keys="a"):
    for _ in range(depth):
        leaf = dict.fromkeys(keys, leaf)
    return leaf

def zeros(count):
    import numpy

    return numpy.zeros(count, "int64")

def file(path, start, size=None):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as out:
        out.write(start)
        out.truncate(size)
    return path

run = steptally.Run()
"""
REFUSE = """
try:
    {}
except (ValueError, steptally.Error, steptally.Warning) as refusal:
    print(type(refusal).__name__, refusal, flush=True)
"""
GO_ON = """
run.log("after", 2)
run.commit()
assert run.callback_metrics["after"] == 2
"""


def run_capped(folder, mebibytes, *command):
    limits = f'ulimit -d {mebibytes << 10} && ulimit -t {CPU_SECONDS} && exec "$@"'
    command = ["sh", "-c", limits, "sh", *map(str, command)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def output_of(folder, mebibytes, *parts):
    source = "\n".join(map(textwrap.dedent, (PRELUDE, *parts)))
    done = run_capped(folder, mebibytes, sys.executable, "-c", source)
    assert done.returncode == 0, done.stderr
    return done.stdout


# What is within the limit or prepares for it, what is past it, the refusal, and the cap in MiB.
CASES = {
    "a name": (
        'run.log("x" * 4096, 1)',
        'run.log("x" * 4097, 1)',
        "ValueError .* over 4096 bytes",
        100,
    ),
    "the depth of log_dict": (
        "run.log_dict(nested(64, 1))",
        "run.log_dict(nested(65, 1))",
        "ValueError .* nested 64 deep",
        100,
    ),
    "values in log_dict": (
        "",
        'run.log_dict(nested(7, 1, "0123456789abcdef"))',
        "ValueError .* at most 4194304 values",
        1000,
    ),
    "mappings in log_dict": (
        "",
        'run.log_dict(nested(12, {}, "0123456789abcdef"))',
        "ValueError .* at most 4194304 mappings",
        100,
    ),
    "ids": (
        "",
        'run.log_samples("a", zeros(2**25 + 1), ids=zeros(2**25 + 1))',
        "ValueError .* more than 33554432 ids",
        900,
    ),
    "ids of an epoch": (
        'run.log_samples("a", [1, 2], ids=[1, 2], on_epoch=True); run.commit()',
        'run.log_samples("a", zeros(2**25 - 1), ids=zeros(2**25 - 1), on_epoch=True)',
        "ValueError .* more than 33554432 ids",
        900,
    ),
    "the depth of a config": (
        "run.update_config(nested(100, 1))",
        "run.update_config(nested(101, 1))",
        "ValueError .* more than 100 deep",
        100,
    ),
    "values in a config": (
        "",
        'run.update_config({"sizes": [[0] * 10**5] * 10**5})',
        "ValueError .* passes 1,000,000 values at 'sizes'",
        100,
    ),
    "a key of a config": (
        'run.update_config({"k" * 4096: 1})',
        'run.update_config({"k" * 4097: 1})',
        "ValueError .* longer than 4096 bytes",
        100,
    ),
    "the bytes of a config": (
        "",
        'run.update_config(dict.fromkeys(range(10**5), "x" * 2**20))',
        "ValueError .* passes 64 MiB",
        300,
    ),
    "sinks": (
        "class Sink: log_metrics = print",
        "steptally.Run(sinks=[Sink() for _ in range(257)])",
        "ValueError .* at most 256 sinks",
        100,
    ),
    "a line of CSV": (
        "",
        r'steptally.read(file("table", b"step,a\n" + b"0,1\n" * 100 + b"1" * 2**26, 2**30))',
        "Error .* line 102: longer than 64 MiB",
        400,
    ),
    "a line of JSONL": (
        "",
        r"""steptally.read(file("table", b'{"a": 1}\n' * 100 + b'{"a": "', 2**30))""",
        "Error .* line 101: longer than 64 MiB",
        400,
    ),
    "the depth of JSONL": (
        """steptally.read(file("table", b'{"a":' * 64 + b"1" + b"}" * 64 + b"\\n"))""",
        """steptally.read(file("table", b'{"step":0,"a":' * 10**6 + b"1" + b"}" * 10**6))""",
        "Error .* more than 64 deep",
        100,
    ),
    "the name of a column": (
        r'steptally.read(file("table", b"step," + b"x" * 4112 + b"\n0,1\n"))',
        r'steptally.read(file("table", b"step," + b"x" * 4113 + b"\n0,1\n"))',
        "Error .* longer than 4112 bytes",
        100,
    ),
    "lines above a header": (
        "",
        r'steptally.read(file("table", b"a note\n" * 10**6 + b"step,a\n0,1\n"))',
        "Error .*table",
        100,
    ),
    "lines in a cell": (
        "",
        r"""steptally.read(file("table", b'step,a\n0,1\n1,"\n' + b"2,3\n" * 10**5))""",
        "Warning .*line 3",
        100,
    ),
    "an MLflow param": (
        'file("run/meta.yaml", b"run_id: r"); file("run/metrics/a", b"1 1.0 0\\n")',
        'file("run/params/p", b"x", 2**30); steptally.read("run")',
        "Error .* larger than 1048576 bytes",
        100,
    ),
    "an MLflow metric's line": (
        'file("run/meta.yaml", b"run_id: r")',
        r'file("run/metrics/a", b"1" * 2**24 + b"\n1 1.0 0\n"); steptally.read("run")',
        "Warning .*metrics/a",
        100,
    ),
    "MLflow's folders": (
        'file("run/meta.yaml", b"run_id: r")',
        'file("run/metrics/" + "a/" * 200 + "b", b"1 1.0 0\\n"); steptally.read("run")',
        "Error .* more than 128 deep",
        100,
    ),
}


@pytest.mark.parametrize(("within", "past", "refusal", "mebibytes"), CASES.values(), ids=CASES)
def test_the_refusal_is_clear_and_the_run_goes_on(tmp_path, within, past, refusal, mebibytes):
    said = output_of(tmp_path, mebibytes, within, REFUSE.format(past), GO_ON)
    assert re.match(refusal, said)
    assert len(said) < 1100


def test_a_name_past_the_last_is_refused_and_the_others_still_work(tmp_path):
    fill = "for number in range(2**21): run.log(str(number), 1)"
    leave = 'run.log("7", 1); os._exit(0)'
    said = output_of(tmp_path, 2000, fill, REFUSE.format('run.log("one more", 1)'), leave)
    assert re.match('ValueError cannot log "one more": the run has reached 2097152 names', said)


def test_an_event_record_past_the_limit_is_left_out_unread(tmp_path):
    from tensorboard.summary.writer.record_writer import masked_crc32c

    with steptally.Run(tmp_path, sinks=["tensorboard"]) as run:
        run.log("a", 1)
    (events,) = tmp_path.glob("events.*")
    length = (2**30).to_bytes(8, "little")
    with events.open("ab") as out:
        out.write(length + masked_crc32c(length).to_bytes(4, "little"))
        out.truncate(out.tell() + 2**30 + 4)
    said = output_of(tmp_path, 100, f"print(steptally.read({events.name!r}).events)")
    assert "1 record of more than 32 MiB" in said


def test_an_endless_reply_stops_the_sink_and_not_the_job(tmp_path, mlflow_experiment):
    serve = """
        import socket, threading

        def answer(server):
            connection, _ = server.accept()
            connection.recv(2**16)
            connection.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\n")
            while True:
                connection.sendall(b" " * 2**20)

        threading.excepthook = id  # The client hangs up.
        server = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=answer, args=[server], daemon=True).start()
        sink = "mlflow:http://127.0.0.1:%d" % server.getsockname()[1]
    """
    close = REFUSE.format('steptally.Run("run", sinks=[sink]).close()')
    assert re.match("Warning .* has stopped: .*64 MiB", output_of(tmp_path, 400, serve, close))


def test_a_chart_of_too_many_lines_is_refused(tmp_path):
    table = write_table(tmp_path / "wide.csv", **{f"c{n}": [1, 2] for n in range(257)})
    done = run_capped(tmp_path, 100, PROGRAM, "plot", table, "c*")
    assert done.returncode == 2
    assert "256 lines at most" in done.stderr


def test_one_rank_holds_back_a_bounded_number_of_commits(tmp_path):
    source = """
        values = {f"layer/{number}": 0.1 for number in range(1000)}
        with steptally.Run("run", sync_every=None) as run:
            run.log("bad", float("nan"), nonfinite="raise")
            with warnings.catch_warnings(record=True):
                warnings.simplefilter("always")
                for _ in range(12_000):  # Over 100 MiB of commits.
                    run.log_dict(values, logger=False)
                    run.log("count", 1, reduce="total")
                    run.commit()
            try:
                run.flush()
            except steptally.NonFiniteError as error:
                print(error)
    """
    assert '"bad" was NaN at step 0' in output_of(tmp_path, 120, source)
    assert list(steptally.read(tmp_path / "run")["count"].values) == list(range(1, 12_001))


def test_one_of_several_ranks_warns_long_before_its_frame_is_full():
    import numpy as np

    random = np.random.default_rng(0)
    values, ids = random.random(10**4), random.integers(2**62, size=10**4)

    def hold_back(rank):
        # The warning is an error here, so both runs end without an exchange.
        warning = pytest.raises(steptally.Warning, match=r"128 MiB of commits.*flush")
        with warning, steptally.Run(sync_every=None) as run:
            for _ in range(1000):
                run.log_samples("a", values, ids=ids)
                run.commit()

    run_on_threads(2, hold_back)
