"""Opening and ending a run: exceptions, exit, garbage collection, forks, threads and warnings."""

import gc
import math
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
import warnings
import weakref

import pytest

import steptally
from support.ranks import Ranks
from support.recorder import Recorder


def run_program(folder, text):
    program = "import os, sys, steptally\nfolder = sys.argv[1]\n" + textwrap.dedent(text)
    command = [sys.executable, "-c", program, folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def values(folder, name="x"):
    return list(steptally.read(folder)[name].values)


@pytest.mark.parametrize(
    ("arguments", "error", "named"),
    [
        ({"dir": 3}, TypeError, "dir"),
        ({"dir": "a\0b"}, ValueError, "dir"),
        ({"sync_every": 0}, ValueError, "sync_every"),
        ({"sync_every": 2.5}, TypeError, "sync_every"),
        ({"sync_every": True}, TypeError, "sync_every"),
        ({"writer_rank": -1}, ValueError, "writer_rank"),
        ({"writer_rank": 1}, ValueError, "writer_rank"),
        ({"resume": "never"}, TypeError, "resume"),
        ({"config": [1]}, TypeError, "config"),
        ({"sinks": ["csv"]}, ValueError, "csv"),
    ],
)
def test_a_bad_argument_of_run_is_named(arguments, error, named):
    with pytest.raises(error, match=named):
        steptally.Run(**arguments)


def test_a_closed_run_keeps_its_results_and_refuses_more():
    with steptally.Run() as run:
        run.log("x", 1.0)
        assert repr(run) == "<steptally.Run, open, step 0, epoch 0, rank 0 of 1>"
    run.close()
    assert (run.callback_metrics, run.step) == ({"x": 1.0}, 1)
    for call in [lambda: run.log("x", 1.0), lambda: run.log_samples("x", [1]), run.commit]:
        with pytest.raises(steptally.Error, match="closed"):
            call()
    with pytest.raises(steptally.Error, match="opens once"):
        run.__init__()


def test_a_subclass_works_once_it_has_opened_the_run():
    class Mine(steptally.Run):
        def __init__(self):
            for call in (lambda: self.log("x", 1.0), self.commit):
                with pytest.raises(steptally.Error, match="not been opened"):
                    call()
            super().__init__(sync_every=None)

    with Mine() as run:
        run.log("x", 1.0)
    assert run.callback_metrics == {"x": 1.0}


@pytest.mark.parametrize(
    ("exception", "failed"),
    [(RuntimeError("out of luck"), True), (KeyboardInterrupt(), True), (SystemExit(1), False)],
)
def test_an_exception_passes_through_and_the_open_windows_are_written(tmp_path, exception, failed):
    sink = Recorder()
    with pytest.raises(type(exception)), steptally.Run(tmp_path, sinks=[sink]) as run:
        run.log("x", 1.0)
        raise exception
    messages = [event["message"] for event in steptally.read(tmp_path).events]
    assert values(tmp_path) == [1.0]
    assert (sink.status == "failed") == failed
    assert any(type(exception).__name__ in message for message in messages) == failed


@pytest.mark.parametrize("ending", ["", "sys.exit(0)", "1 / 0"])
def test_a_run_that_is_never_closed_is_closed_at_exit(tmp_path, ending):
    done = run_program(
        tmp_path,
        f"""
        class Printer:
            def log_metrics(self, metrics, step):
                print(step, metrics["x"])
        run = steptally.Run(folder, sinks=["csv", Printer()])
        run.log("x", 1.0)
        run.commit()
        run.log("x", 2.0)
        {ending}
        """,
    )
    assert done.stdout == "0 1.0\n1 2.0\n"
    assert (done.returncode, bool(done.stderr)) == (ending == "1 / 0",) * 2
    assert values(tmp_path) == [1.0, 2.0]
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) == 3


def test_a_run_that_a_multiprocessing_child_leaves_open_is_closed(tmp_path):
    done = run_program(
        tmp_path,
        """
        import multiprocessing
        def work():
            global run
            run = steptally.Run(folder)
            run.log("x", 1.0)
        steptally.Run().close()
        multiprocessing.get_context("fork").Process(target=work).start()
        """,
    )
    assert (done.stderr, values(tmp_path)) == ("", [1.0])


@pytest.mark.parametrize("in_cycle", [False, True])
def test_a_run_is_closed_with_its_last_reference(tmp_path, in_cycle):
    run = steptally.Run(tmp_path)
    run.derive("y", lambda x, held=run if in_cycle else None: x + 1, "x")
    run.log("x", 1.0)
    watched = weakref.ref(run)
    del run
    if in_cycle:
        gc.collect()
    assert watched() is None
    assert values(tmp_path, "y") == [2.0]


def test_a_run_that_is_collected_on_its_own_sinks_thread_is_closed(tmp_path):
    dropped = threading.Event()

    class Collector(Recorder):
        def log_metrics(self, metrics, step):
            dropped.wait()
            gc.collect()

    sink = Collector()
    run = steptally.Run(tmp_path, sinks=[sink])
    run.callback_metrics["cycle"] = run
    run.log("x", 1.0)
    run.commit()
    del run
    dropped.set()
    deadline = time.monotonic() + 20
    while sink.status is None and time.monotonic() < deadline:
        time.sleep(0.01)
    assert sink.status is not None


def test_a_forked_child_never_touches_its_parents_run(tmp_path):
    done = run_program(
        tmp_path,
        """
        with steptally.Run(folder, sinks=["csv"]) as run:
            run.log("x", 1.0)
            if os.fork() == 0:
                run.log("x", 100.0)
                run.log_samples("y", [100.0])
                try:
                    run.commit()
                except steptally.Error as error:
                    print(error)
                sys.exit()
            assert os.wait()[1] == 0
            run.log("x", 3.0)
        """,
    )
    assert done.returncode == 0
    assert "forked" in done.stdout
    assert done.stderr.count("values logged here are dropped") == 1
    assert values(tmp_path) == [2.0]
    assert len((tmp_path / "metrics.csv").read_text().splitlines()) == 2


def test_a_warning_points_at_the_callers_line():
    with steptally.Run() as run, pytest.warns(steptally.Warning) as caught:
        run.log("x", math.nan)
        run.commit()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_warning_that_is_made_an_error_loses_nothing(capsys):
    with warnings.catch_warnings(), steptally.Run() as run:
        warnings.simplefilter("error")
        run.derive("first", lambda x: 1 / 0, "x")
        run.derive("second", lambda x: 1 / 0, "x")
        run.log("x", 1.0)
        with pytest.raises(steptally.Warning, match="first"):
            run.commit()
        assert "second" in capsys.readouterr().err
        assert (run.step, run.callback_metrics["x"]) == (1, 1.0)


def test_a_warning_that_is_made_an_error_does_not_hide_the_jobs_exception(capsys):
    with pytest.raises(ZeroDivisionError), steptally.Run() as run:
        run.log("x", math.nan)
        raise ZeroDivisionError
    assert '"x"' in capsys.readouterr().err


def test_no_value_is_lost_when_threads_log_and_commit_at_once(tmp_path):
    def slowly(count):
        time.sleep(0)  # Lets the other threads in while the row is being made.
        return count

    def work(thread):
        for index in range(500):
            run.log("count", 1, reduce="total")
            run.log_samples(f"own/{thread}/{index % 50}", [1, 2], reduce="total")
            run.callback_metrics.get("count")
            if index % 10 == thread:
                run.flush() if index % 100 == thread else run.commit()

    with steptally.Run(tmp_path) as run:
        run.derive("copy", slowly, "count")
        threads = [threading.Thread(target=work, args=(thread,)) for thread in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    own = [value for name, value in run.callback_metrics.items() if name.startswith("own")]
    assert (run.callback_metrics["copy"], own) == (2000, [30] * 200)


@pytest.fixture(scope="class")
def ranks():
    with Ranks(2) as ranks:
        yield ranks


class TestOnTwoRanks:
    def test_a_thread_logs_while_another_waits_in_an_exchange(self, ranks, tmp_path):
        def train(rank):
            def beside():
                samples = [1, 2]
                while not committing or sys._current_frames()[main].f_code is train.__code__:
                    time.sleep(0.001)
                run.log("x", 10.0)
                run.log_samples("new", samples, reduce="sum")
                samples.clear()
                with pytest.raises(ValueError, match='"x"'):
                    run.log("x", 1.0, weight=-1)
                (tmp_path / "logged").touch()

            with steptally.Run(timeout=60) as run:
                main, committing = threading.get_ident(), []
                run.log("x", 1.0)
                if rank == 0:
                    threading.Thread(target=beside).start()
                while rank == 1 and not (tmp_path / "logged").exists():
                    time.sleep(0.01)
                committing.append(True)
                run.commit()
                first = dict(run.callback_metrics)
            return first, run.callback_metrics

        assert ranks.run(train) == [({"x": 1.0}, {"x": 10.0, "new": 3})] * 2

    def test_a_signal_handler_may_log_but_not_close_during_an_exchange(self, ranks, tmp_path):
        def train(rank):
            def handle(_, frame):
                if "_backends" not in frame.f_code.co_filename:  # It is not waiting yet.
                    signal.setitimer(signal.ITIMER_REAL, 0.05)
                    return
                run.log("signals", 1, reduce="sum")
                with pytest.raises(steptally.Error, match="set a flag"):
                    run.close()
                (tmp_path / "handled").touch()

            with steptally.Run(timeout=60) as run:
                while rank == 1 and not (tmp_path / "handled").exists():
                    time.sleep(0.01)
                signal.signal(signal.SIGALRM, handle)
                signal.setitimer(signal.ITIMER_REAL, 0.05 * (rank == 0))
                run.commit()
            return run.callback_metrics

        assert ranks.run(train) == [{"signals": 1}] * 2

    @pytest.mark.parametrize("bad", ["dir", "sinks", "config", "sync_every"])
    def test_an_argument_that_one_rank_cannot_use_fails_every_rank(self, ranks, bad):
        def train(rank):
            with pytest.raises((TypeError, ValueError, steptally.Error)) as caught:
                steptally.Run(timeout=60, **{bad: 2.5} if rank else {})
            return str(caught.value)

        told, own = ranks.run(train)
        assert own in told
        assert "rank 1" in told

    def test_a_state_that_one_rank_cannot_use_fails_every_rank(self, ranks):
        def train(rank):
            with pytest.raises((TypeError, ValueError, steptally.Error)) as caught:
                run = steptally.Run(timeout=60)
                run.load_state_dict(None if rank else run.state_dict())
            return str(caught.value)

        told, own = ranks.run(train)
        assert "rank 1" in told
        assert "not None" in own

    def test_each_rank_knows_its_place(self, ranks):
        def train(rank):
            with steptally.Run(writer_rank=1) as run:
                return run._rank, run._world_size, run._is_writer

        assert ranks.run(train) == [(0, 2, False), (1, 2, True)]


@pytest.mark.parametrize("sinks", [[], ["csv"]])
def test_a_folder_that_is_removed_under_a_run_is_one_honest_warning(tmp_path, sinks):
    with pytest.warns(steptally.Warning) as told, steptally.Run(tmp_path / "a", sinks=sinks) as run:
        for step in range(3):
            run.log("loss", 1.0)
            run.commit()
            run.flush()
            if step == 0:
                shutil.rmtree(tmp_path / "a")
    messages = [str(warning.message) for warning in told]
    assert sum("was removed or replaced" in message for message in messages) == 1
    assert not any("Nothing is lost" in message for message in messages)


def test_a_folder_that_is_renamed_under_a_run_keeps_its_rows(tmp_path):
    with steptally.Run(tmp_path / "a") as run:
        (tmp_path / "a").rename(tmp_path / "b")
        run.log("loss", 1.0)
    assert list(steptally.read(tmp_path / "b")["loss"].values) == [1.0]


@pytest.mark.parametrize(
    ("folder", "advice"),
    [("~", "home"), ("~/runs/a", "home"), ("s3://key:secret@bucket/a", "mounted disk")],
)
def test_a_dir_that_would_become_a_stray_folder_is_refused(tmp_path, monkeypatch, folder, advice):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=advice) as refused:
        steptally.Run(folder)
    assert "secret" not in str(refused.value)
    assert not list(tmp_path.iterdir())
    steptally.Run(f"./{folder}").close()


@pytest.mark.parametrize("clear", [shutil.rmtree, lambda folder: folder.rename(f"{folder}.old")])
def test_a_job_that_lost_its_folder_leaves_the_next_run_there_alone(tmp_path, clear):
    folder, sinks = tmp_path / "a", ["csv", "jsonl", "tensorboard"]

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    with pytest.warns(steptally.Warning) as told, steptally.Run(folder, sinks=sinks) as old:
        old.log("old", 1.0)
        old.commit()
        old.flush()
        clear(folder)
        with steptally.Run(folder, sinks=sinks) as new:
            new.log("new", 2.0)
        before = files()
        old.log("old", 3.0)
    assert files() == before
    assert sum("now holds another run" in str(warning.message) for warning in told) == len(sinks)
