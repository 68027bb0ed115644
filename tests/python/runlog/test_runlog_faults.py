"""Jobs whose disk fills or hangs, that meet a second writer, or that are killed."""

import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest

import steptally
from support.paths import NATIVE
from support.runlog import RunLog

PRELUDE = """
import ctypes, os, signal, sys, time, warnings
import steptally

folder = sys.argv[1]
warnings.simplefilter("always")
warnings.showwarning = lambda message, *rest: print(message, flush=True)

def fault(name, value):
    ctypes.c_long.in_dll(ctypes.CDLL(None), "disk_" + name).value = value

def log_size():
    return os.path.getsize(folder + "/run.tally")

def train(run, steps):
    for _ in range(steps):
        run.log("loss", run.step / 3)
        run.commit()
"""


@contextmanager
def job(folder, script, *, short_waits=False):
    """A process with the faulty disk of tests/faults. It prints its warnings."""
    disk = NATIVE / "tests" / "libdisk_faults.so"
    assert disk.exists(), "run `make native`"
    environment = {**os.environ, "LD_PRELOAD": str(disk)}
    if short_waits:
        environment["_STEPTALLY_WAIT_SCALE"] = "0.02"
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), folder]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run_job(folder, script, **options):
    with job(folder, script, **options) as process:
        output, _ = process.communicate(timeout=200)
    assert process.returncode == 0
    return output.splitlines()


def assert_trained(folder, steps):
    log = RunLog(folder)
    assert log.series("loss") == [(step, step / 3) for step in range(steps)]
    assert log.damage == 0
    return log


def test_a_disk_that_fills_and_comes_back_loses_nothing(tmp_path):
    script = """
        with steptally.Run(folder, sinks=["csv"]) as run:
            train(run, 100)
            fault("capacity", log_size() + 50)
            train(run, 1000)
            fault("capacity", 0)
            train(run, 100)
    """
    (warning,) = run_job(tmp_path, script)
    assert "No space left on device" in warning
    assert assert_trained(tmp_path, 1200).outcomes == ["finished"]
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) == 1201


@pytest.mark.parametrize("is_remote", [0, 1])
def test_a_run_that_is_reopened_on_a_full_disk_warns_and_loses_nothing(tmp_path, is_remote):
    script = f"""
        with steptally.Run(folder, sinks=["csv"]) as run:
            train(run, 100)
        fault("is_remote", {is_remote})
        fault("capacity", log_size() + 5)
        with steptally.Run(folder, sinks=["csv"]) as run:
            train(run, 100)
            fault("capacity", 0)
            while len(steptally.read(folder)["loss"].steps) < 200:
                time.sleep(0.01)
    """
    assert sum("No space left on device" in line for line in run_job(tmp_path, script)) == 1
    assert assert_trained(tmp_path, 200).outcomes == ["finished"] * 2
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) == 201


def test_a_torn_tail_that_a_full_disk_will_not_cut_is_cut_once_there_is_room(tmp_path):
    script = """
        with steptally.Run(folder) as run:
            train(run, 3)
        with open(folder + "/run.tally", "ab") as log:
            log.write(bytes(5000))
        fault("cannot_cut", 1)
        with steptally.Run(folder) as run:
            train(run, 3)
            fault("cannot_cut", 0)
            while len(steptally.read(folder)["loss"].steps) < 6:
                time.sleep(0.01)
        assert log_size() < 5000
    """
    assert sum("No space left on device" in line for line in run_job(tmp_path, script)) == 1
    assert_trained(tmp_path, 6)


def test_a_disk_that_stays_full_costs_a_reopening_only_its_own_rows(tmp_path):
    script = """
        with steptally.Run(folder) as run:
            train(run, 3)
        fault("capacity", log_size() + 5)
        for _ in range(10):  # Waiting 30 s at each end would pass the job's timeout.
            with steptally.Run(folder) as run:
                train(run, 2)
        fault("capacity", 0)
        with steptally.Run(folder) as run:
            train(run, 3)
    """
    assert sum(line.startswith("2 rows were dropped") for line in run_job(tmp_path, script)) == 10
    assert_trained(tmp_path, 6)


def test_a_new_run_on_a_full_disk_is_an_error(tmp_path):
    script = """
        fault("capacity", 5)
        try:
            steptally.Run(folder)
        except steptally.Error as error:
            print(error)
    """
    (error,) = run_job(tmp_path, script)
    assert error.endswith("No space left on device")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("refuses_write_after_sync", "takes no write after a sync"),
        ("refuses_reopening", "adds nothing to an existing file"),
        ("refuses_rename", "renames no file"),
        ("is_gcsfuse", "stores a file only when it is closed"),
    ],
)
def test_the_mount_of_an_object_store_is_refused_at_the_opening(tmp_path, name, reason):
    script = f"""
        os.chdir(folder)
        fault("is_fuse", 1)
        fault("{name}", 1)
        try:
            steptally.Run(folder, sinks=["csv"])
        except steptally.Error as error:
            print(error)
    """
    (error,) = run_job(tmp_path, script)
    assert reason in error
    assert "keep the run on a local disk" in error
    assert not os.listdir(tmp_path)


def test_an_ordinary_fuse_mount_holds_a_run(tmp_path):
    script = """
        fault("is_fuse", 1)
        with steptally.Run(folder) as run:
            train(run, 3)
    """
    assert not run_job(tmp_path, script)
    assert os.listdir(tmp_path) == ["run.tally"]
    assert_trained(tmp_path, 3)


def test_the_kernels_file_size_limit_kills_nothing_and_loses_nothing(tmp_path):
    script = """
        import resource
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
        with steptally.Run(folder) as run:
            train(run, 1000)
            assert log_size() <= 2000
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    """
    assert "File too large" in run_job(tmp_path, script)[-1]
    assert_trained(tmp_path, 1000)


def test_past_64_mib_rows_are_dropped_and_counted_exactly(tmp_path):
    script = """
        import resource
        values = {f"m{i}": i + 0.1 for i in range(1000)}
        with steptally.Run(folder) as run:
            fault("capacity", log_size())
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            for _ in range(10000):
                run.log_dict(values)
                run.commit()
            assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 72 * 1024
            fault("capacity", 0)
            run.flush()
            run.log_dict(values)
            run.commit()
    """
    full, closing = run_job(tmp_path, script)
    assert "No space left on device" in full
    dropped = int(re.match(r"(\d+) rows were dropped", closing)[1])
    assert 64 << 20 <= (tmp_path / "run.tally").stat().st_size < 65 << 20
    history = steptally.read(tmp_path)
    assert list(history["m999"].steps) == [*range(10000 - dropped), 10000]
    (event,) = history.events
    assert event["kind"] == "dropped"
    assert event["message"].startswith(f"{dropped} rows")


def test_past_256_mib_media_are_dropped_and_counted_and_their_rows_stay(tmp_path):
    script = """
        with steptally.Run(folder) as run:
            fault("capacity", log_size())
            for _ in range(11):
                run.log_text("long", "x" * (32 << 20))
                train(run, 1)
            fault("capacity", 0)
            run.flush()
            run.log_text("long", "there is room again")
            train(run, 1)
    """
    full, closing = run_job(tmp_path, script)
    assert "No space left on device" in full
    assert closing.startswith("3 attachments were dropped")
    history = steptally.read(tmp_path)
    assert list(history["loss"].steps) == list(range(12))
    assert [item["step"] for item in history.media["long"]] == [*range(8), 11]
    assert [(each["kind"], each["step"]) for each in history.events] == [
        ("dropped", step) for step in (8, 9, 10)
    ]
    (tmp_path / "run.tally").unlink()  # Pytest keeps its folders.


@pytest.mark.parametrize("ending", ["run.close()", "pass"])
def test_a_network_write_that_never_returns_stops_neither_training_nor_the_exit(tmp_path, ending):
    script = f"""
        fault("is_remote", 1)
        run = steptally.Run(folder, sinks=["csv"])
        train(run, 10)
        while len(steptally.read(folder)["loss"].steps) < 10:
            time.sleep(0.01)
        fault("hangs", 1)
        train(run, 5000)
        {ending}
    """
    warnings = run_job(tmp_path, script, short_waits=True)
    assert sum("is slow" in warning for warning in warnings) == 1
    assert any(warning.startswith("5000 rows were dropped") for warning in warnings)
    assert_trained(tmp_path, 10)
    with steptally.Run(tmp_path) as run:
        assert run.step == 10


def test_a_second_writer_is_refused_until_the_first_dies_though_its_worker_lives(tmp_path):
    script = """
        run = steptally.Run(folder)
        train(run, 5)
        if os.fork() == 0:
            print("the worker is up", flush=True)
            print(sys.stdin.readline(), end="", flush=True)
            os._exit(0)
        signal.pause()
    """
    with job(tmp_path, script) as process:
        while "the worker is up" not in (line := process.stdout.readline()):
            assert line
        with pytest.raises(steptally.Error, match=f"writer, process {process.pid};.* a part"):
            steptally.Run(tmp_path)
        process.kill()
        process.wait()
        with steptally.Run(tmp_path) as run:
            assert run.step == 5
        print("still here", file=process.stdin, flush=True)
        assert process.stdout.read().endswith("still here\n")


def test_a_worker_that_exits_leaves_its_parents_lock_and_log_alone(tmp_path):
    script = """
        with steptally.Run(folder) as run:
            train(run, 5)
            if os.fork() == 0:
                sys.exit(0)
            os.wait()
            try:
                steptally.Run(folder)
            except steptally.Error as error:
                print(error)
            train(run, 5)
    """
    assert "another writer, in this process" in run_job(tmp_path, script)[-1]
    assert assert_trained(tmp_path, 10).outcomes == ["finished"]


@pytest.mark.parametrize(
    ("handler", "status", "outcomes"),
    [("signal.SIG_DFL", -signal.SIGTERM, []), ("lambda *_: sys.exit(3)", 3, ["exited"])],
)
def test_sigterm_does_what_the_job_asked_and_keeps_its_rows(tmp_path, handler, status, outcomes):
    script = f"""
        signal.signal(signal.SIGTERM, {handler})
        with steptally.Run(folder) as run:
            train(run, 50)
            print(flush=True)
            while True:
                time.sleep(0.01)
    """
    with job(tmp_path, script) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == status
    assert assert_trained(tmp_path, 50).outcomes == outcomes


def test_no_row_whose_commit_returned_is_lost_to_kill_9(tmp_path):
    script = """
        import mmap, random
        warnings.simplefilter("ignore")
        random.seed(0)
        committed = memoryview(mmap.mmap(-1, 8)).cast("q")
        for _ in range(200):
            goal = committed[0] + random.randrange(20)
            child = os.fork()
            if child == 0:
                run = steptally.Run(folder)
                assert committed[0] <= run.step <= committed[0] + 1
                while run.step < goal + 200:
                    committed[0] = run.step
                    train(run, 1)
                committed[0] = run.step
                signal.pause()
            while committed[0] < goal:
                assert os.waitpid(child, os.WNOHANG) == (0, 0)
                time.sleep(0)
            os.kill(child, signal.SIGKILL)
            assert os.WIFSIGNALED(os.wait()[1])
        print(committed[0])
    """
    committed = int(run_job(tmp_path, script)[-1])
    steps = list(steptally.read(tmp_path)["loss"].steps)
    assert steps == list(range(len(steps)))
    assert len(steps) >= committed > 1000


def test_a_file_system_with_no_locks_gives_one_warning(tmp_path):
    script = """
        fault("lacks_locks", 1)
        with steptally.Run(folder) as run:
            train(run, 3)
    """
    (warning,) = run_job(tmp_path, script)
    assert "has no locks" in warning
    assert_trained(tmp_path, 3)


def test_images_outlast_a_full_disk_and_a_kill_and_never_crowd_out_the_rows(tmp_path):
    script = """
        run = steptally.Run(folder)
        fault("capacity", log_size() + 50)
        for step in range(7):
            run.log_image("picture", b"\\xff\\xd8\\xff" + bytes([step]) * (52 << 20))
            train(run, 100)
        fault("capacity", 0)
        run.flush()
        run.log_text("last", "words")
        train(run, 1)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    with job(tmp_path, script) as process:
        assert process.wait(timeout=200) == -signal.SIGKILL
    history = steptally.read(tmp_path)
    assert list(history["loss"].steps) == list(range(701))
    pictures = [(item["step"], item["data"][-1]) for item in history.media["picture"]]
    assert pictures == [(100 * step, step) for step in range(5)]
    assert [event["step"] for event in history.events if event["kind"] == "dropped"] == [500, 600]
    assert history.media["last"][0]["step"] == 700
    (tmp_path / "run.tally").unlink()
