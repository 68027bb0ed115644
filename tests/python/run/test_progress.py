import contextlib
import fcntl
import io
import itertools
import os
import re
import struct
import sys
import termios
import weakref

import pytest

import steptally
from steptally import _progress
from support.ranks import run_on_ranks


@pytest.fixture
def run():
    with steptally.Run() as run:
        yield run


@pytest.fixture
def clock(monkeypatch):
    """The seconds that the display sees, as a list of one."""
    now = [0.0]
    monkeypatch.setattr(_progress, "monotonic", lambda: now[0])
    return now


@pytest.fixture
def on_terminal(monkeypatch):
    """Calls a function with a real terminal as standard error, and gives what it showed."""
    monkeypatch.setenv("TERM", "xterm")

    def call(function):
        screen, device = os.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
        with open(device, "w", encoding="utf-8") as stream, contextlib.redirect_stderr(stream):
            function()
        shown = b""
        with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
        return shown.decode()

    return call


def train(run, clock, steps, seconds, name="loss", **options):
    for step in run.progress(range(steps), **options):
        run.log(name, 1 / (step + 1), prog_bar=True)
        run.log("hidden", step)
        run.commit()
        clock[0] += seconds


def test_a_log_file_gets_a_line_each_half_minute_and_one_at_the_end(run, clock, capsys):
    train(run, clock, 8, seconds=10)
    assert capsys.readouterr() == (
        "",
        "epoch 0: 3/8 (37%) [00:30<00:50, 10.00s/it, loss=0.3333]\n"
        "epoch 0: 6/8 (75%) [01:00<00:20, 10.00s/it, loss=0.1667]\n"
        "epoch 0: 8/8 (100%) [01:20, 10.00s/it, loss=0.125]\n",
    )


def test_a_terminal_gets_a_bar_that_is_redrawn(run, clock, on_terminal):
    shown = on_terminal(lambda: train(run, clock, 4, seconds=1, desc="train"))
    assert re.search(r"\rtrain: +50%\|.*\| 2/4 \[.*, loss=0.5\]", shown)
    assert re.search(r"\rtrain: 100%\|█+\| 4/4 \[.*, loss=0.25\] *\r\n$", shown)
    assert shown.count("\n") == 1
    assert "hidden" not in shown


@pytest.mark.parametrize("lacking", ["tqdm", "cursor"])
def test_a_terminal_without_a_bar_gets_lines(run, clock, on_terminal, monkeypatch, lacking):
    if lacking == "tqdm":
        monkeypatch.setitem(sys.modules, "tqdm", None)
    else:
        monkeypatch.setenv("TERM", "dumb")
    assert on_terminal(lambda: train(run, clock, 4, seconds=1)).splitlines() == [
        "epoch 0: 2/4 (50%) [00:02<00:02, 1.00it/s, loss=0.5]",
        "epoch 0: 4/4 (100%) [00:04, 1.00it/s, loss=0.25]",
    ]


def test_names_cannot_steer_the_terminal(run, clock, on_terminal, capsys):
    def work():
        train(run, clock, 1, seconds=1, name="λ{x}\u202e\x9b2J", desc="\x1b[31m{bar}\n")

    work()
    for shown in (capsys.readouterr().err, on_terminal(work)):
        assert r"\x1b[31m{bar}\n" in shown
        assert r"λ{x}\u202e\x9b2J=1" in shown
        assert not set(shown) & set("\x1b\x9b\u202e")


def test_an_iterable_of_unknown_length_is_counted_up_to_a_break(run, clock, capsys):
    run.end_epoch()
    run.log("tokens", 2**40, reduce="sum", prog_bar=True)
    run.commit()
    for item in run.progress(itertools.count()):
        if item == 2:
            break
        clock[0] += 0.25
    assert capsys.readouterr().err == f"epoch 1: 2 [00:00, 4.00it/s, tokens={2**40}]\n"


def test_a_given_total_may_prove_too_small(run, clock, capsys):
    assert list(run.progress(iter("abc"), total=6, desc="")) == ["a", "b", "c"]
    assert list(run.progress(iter("abc"), total=2, desc="")) == ["a", "b", "c"]
    assert list(run.progress([], desc="")) == []
    assert capsys.readouterr().err == "3/6 (50%) [00:00<00:00]\n3 [00:00]\n0 [00:00]\n"


def test_an_error_of_the_iterable_reaches_the_caller(run):
    with pytest.raises(ValueError, match="invalid literal"):
        list(run.progress(map(int, "1x")))


def test_an_item_is_not_kept_while_the_next_is_made(run):
    alive = weakref.WeakSet()

    class Batch:
        def __init__(self, _):
            assert not alive
            alive.add(self)

    assert sum(map(bool, run.progress(map(Batch, range(3))))) == 3


@pytest.mark.parametrize("fault", ["closed", "full", "absent"])
def test_a_broken_stream_does_not_end_the_loop(run, clock, fault):
    with contextlib.suppress(OSError), open("/dev/full", "w") as stream:
        if fault == "closed":
            stream.close()
        with contextlib.redirect_stderr(None if fault == "absent" else stream):
            train(run, clock, 3, seconds=60)
    assert run.step == 3


@pytest.mark.parametrize(
    ("iterable", "options", "error", "words"),
    [
        (3, {}, TypeError, "not iterable"),
        ([], {"total": 2.5}, TypeError, "an int as total"),
        ([], {"total": -1}, ValueError, "0 or more"),
        ([], {"desc": 1}, TypeError, "a str as desc"),
    ],
)
def test_a_bad_argument_is_refused_at_the_call(run, iterable, options, error, words):
    with pytest.raises(error, match=words):
        run.progress(iterable, **options)


def test_the_writer_alone_shows_the_results_of_all_ranks():
    def work(rank):
        with steptally.Run(writer_rank=1) as run, contextlib.redirect_stderr(io.StringIO()) as text:
            for _ in run.progress(range(2)):
                run.log("loss", rank, prog_bar=True)
                run.commit()
        return text.getvalue()

    other, writer = run_on_ranks(2, work)
    assert other == ""
    assert re.search(r"epoch 0: 2/2 \(100%\) \[.*, loss=0.5\]\n$", writer)
