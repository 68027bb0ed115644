"""What every command has in common."""

import os
import re
import resource
import shlex
import signal
import subprocess
import time
import unicodedata

import pytest

import steptally
from support.paths import ROOT
from support.program import (
    AWKWARD_NAMES,
    PROGRAM,
    STYLE,
    call,
    call_json,
    environment,
    on_terminal,
    open_terminal,
    read_terminal,
    refusal,
    start,
    write_run,
    write_table,
)

COMMANDS = [path.stem for path in sorted(ROOT.glob("cli/commands/*.c"))]
PRINTING = [
    "ls . -m '*loss'",
    "show a",
    "tail a",
    "plot a b '*loss'",
    "compare a b --all",
    "check a",
]
WRITING = [
    "plot a train/loss -o out.svg",
    "report a -o out.html",
    "export a -o out.csv",
    "export a --format tensorboard -o out",
    "import a out",
]


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rate in [("a", 0.01), ("b", 0.02)]:
        rows = [
            {"train/loss": 1 / (1 + rate * n), "検証/" + "very_long_" * 6 + "loss": n / 7}
            for n in range(400)
        ]
        write_run(name, rows, config={"rate": rate, "notes": "long " * 40})
    return tmp_path


@pytest.fixture(scope="module")
def long_table(tmp_path_factory):
    """Four million points, which as steps and values would take 64 MB."""
    path = tmp_path_factory.mktemp("long") / "metrics.csv"
    cells = ",".join("1234567890" * 2)
    header = ",".join(["step", *(f"s{n}" for n in range(20))])
    path.write_text(header + "\n" + "".join(f"{n},{cells}\n" for n in range(200_000)))
    return path


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_pip_installs_the_native_program():
    assert PROGRAM.read_bytes()[:4] == b"\x7fELF"
    assert call("--version").stdout == f"steptally {steptally.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_fits_80_columns(command):
    overview, text = call("--help").stdout, call(command, "--help").stdout
    assert f"\n  {command} " in overview
    assert f"Examples:\n  steptally {command} " in text
    assert text == call("help", command).stdout
    assert max(map(len, (overview + text).splitlines())) <= 80


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shwo a", 'did you mean "show"?'),
        ("a", "steptally show a"),
        ("show a --jsno", "did you mean --json?"),
        ("show a --json=1", "takes no value"),
        ("show a --jso", "no option --jso; did you mean --json?"),
        ("show a --met", "no option --met;"),
        ("show a --met=loss", "no option --met;"),
        ("compare a b --ex", "no option --ex;"),
        ("show a --=1", "no option --;"),
        ("tail -f a -fz", "no option -fz;"),
        ("show a -:", "no option -:;"),
        ("show a --metric", "--metric needs a value"),
        ("show a -m", "--metric needs a value"),
        ("show a b", "show takes PATH, and was given 2 arguments"),
        ("show missing", "missing"),
        ("show .", "steptally ls"),
        ("ls missing", "missing"),
        ("show a -m train/lsos", 'did you mean "train/loss"?'),
        ("tail a -m Train/Loss", 'did you mean "train/loss"?'),
        ("plot a b loss", 'did you mean "train/loss"?'),
        ("ls --sort train_loss", 'did you mean "train/loss"?'),
        ("compare a b -m trian/loss", 'did you mean "train/loss"?'),
        ("check a -m trian/loss", 'did you mean "train/loss"?'),
        ("report a -m trian/loss", 'did you mean "train/loss"?'),
        ("plot a accuracy", 'there are "train/loss", '),
        ("plot a train/loss --smooth 1", "--smooth takes a number from 0"),
        ("plot a train/loss --smooth nan", "--smooth takes a number from 0"),
        ("plot a train/loss --steps 9:3", "--steps takes FIRST:LAST"),
        ("plot a train/loss --steps 1k:", "no points in the steps 1k:"),
        ("plot a train/loss -o x.png", "plot writes SVG"),
        ("tail a -n -1", "--rows takes a whole number"),
        ("check a --ignore spikes", 'did you mean "spike"?'),
        ("export a --format parquet", "choose csv, jsonl or tensorboard"),
        ("export a -o a/run.tally --format csv --force", "is what is being read"),
        ("import a a --force", "is what is being read"),
        ("report a -o b", "b is a folder"),
        ("report a -o nowhere/x.html", 'cannot write "nowhere/x.html"'),
    ],
)
def test_a_mistake_is_explained_on_standard_error(runs, line, message):
    before = files_under(runs)
    assert message in refusal(*shlex.split(line))
    assert files_under(runs) == before


@pytest.mark.parametrize("is_posix", [False, True])
def test_options_may_be_joined_and_stand_anywhere(runs, monkeypatch, is_posix):
    expected = call("tail", "--rows", "2", "--metric", "train/*", "a").stdout
    if is_posix:
        monkeypatch.setenv("POSIXLY_CORRECT", "1")
    assert call("tail", "a", "-fn", 2, "--metric", "train/*").stdout == expected
    assert "train/loss" in call("plot", "a", "--steps", "-5:", "train/loss").stdout
    assert call("tail", "-n2", "a", "--metric=train/*").stdout == expected
    os.rename("a", "-a")
    assert call("tail", "-n", 2, "-mtrain/*", "--", "-a").stdout == expected


@pytest.mark.parametrize("line", PRINTING)
def test_colour_is_only_for_a_terminal_that_wants_it(runs, line):
    words = shlex.split(line)
    assert STYLE.search(on_terminal(*words))
    assert "\x1b" not in on_terminal(*words, NO_COLOR="1")
    assert "\x1b" not in on_terminal(*words, TERM="dumb")
    assert "\x1b" not in call(*words).stdout


@pytest.mark.parametrize("line", PRINTING)
@pytest.mark.parametrize("columns", [60, 80, 132])
def test_output_fits_the_terminal(runs, line, columns):
    screen = STYLE.sub("", on_terminal(*shlex.split(line), columns=columns))
    for text in screen.splitlines():
        assert sum(1 + (unicodedata.east_asian_width(c) == "W") for c in text) <= columns, screen


def test_a_pipe_gets_whole_names_unless_columns_is_set(runs):
    assert "very_long_" * 6 in call("show", "a").stdout
    assert "…" in call("show", "a", env=environment(COLUMNS="80")).stdout


@pytest.mark.filterwarnings("ignore::steptally.Warning")
def test_awkward_names_stay_text_in_the_terminal(tmp_path):
    escape = AWKWARD_NAMES[3]
    rows = [dict.fromkeys(AWKWARD_NAMES, value) for value in (1.0, float("nan"))]
    run = write_run(tmp_path / escape, rows, config={escape: escape, "list": [escape]})
    other = write_run(tmp_path / "other", rows[:1])
    for status, *words in [
        (0, "ls", tmp_path, "-m", "*"),
        (0, "show", run),
        (0, "tail", run),
        (0, "plot", run, other, "*"),
        (0, "export", run),
        (0, "export", run, "--format", "jsonl"),
        (0, "show", run, "--json"),
        (1, "compare", run, other, "--exact"),
        (1, "check", run),
        (2, "show", run, "-m", "missing"),
    ]:
        screen = on_terminal(*words, columns=900, status=status, errors_too=True, NO_COLOR="1")
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", screen), words
        assert "]0;title" in screen, words
    assert {series["name"] for series in call_json("show", run)["series"]} == set(AWKWARD_NAMES)


def test_a_path_that_is_not_utf8_is_spelled_out(tmp_path):
    path = write_table(tmp_path / os.fsdecode(b"caf\xe9.csv"), loss=[1])
    assert "caf\\xe9.csv" in call("show", path).stdout
    assert call_json("show", path)["path"].endswith("caf\ufffd.csv")


@pytest.mark.parametrize("words", [["export"], ["tail", "-n", "50000"], ["tail", "-f"]])
def test_a_closed_pipe_ends_it_quietly(long_table, words):
    with start(*words, long_table, restore_signals=False) as process:
        assert "step" in process.stdout.readline()
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE
        assert process.stderr.read() == ""


@pytest.mark.parametrize("line", ["show a", "export a", "report a"])
def test_a_full_disk_under_standard_output_is_an_error(runs, line):
    with open("/dev/full", "w") as full:
        assert "No space left" in refusal(*line.split(), stdout=full)


@pytest.mark.parametrize("line", WRITING)
def test_an_output_is_replaced_only_with_force(runs, line):
    call(*line.split())
    first = files_under(runs)
    again = line.replace(" a ", " b ").split()
    assert "--force" in refusal(*again)
    assert files_under(runs) == first
    call(*again, "--force")
    second = files_under(runs)
    assert second != first
    assert len(second) == len(first)


@pytest.mark.parametrize("line", WRITING)
def test_a_failed_write_keeps_the_old_output_and_leaves_nothing_else(runs, line):
    call(*line.split())
    before = files_under(runs)
    message = refusal(
        *line.replace(" a ", " b ").split(),
        "--force",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert "File too large" in message
    assert files_under(runs) == before


def test_a_device_is_written_to_and_not_replaced(runs):
    assert call("plot", "a", "train/loss", "-o", "/dev/stdout").stdout.startswith("<svg")
    assert call("export", "a", "-o", "/dev/stdout").stdout.startswith("step,epoch")


def pause_while_it_has_open(process, is_wanted):
    """Lets the process run in short slices, so that even a fast one is caught at its work."""
    descriptors = f"/proc/{process.pid}/fd"
    while True:
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        if any(is_wanted(os.readlink(f"{descriptors}/{n}")) for n in os.listdir(descriptors)):
            return
        process.send_signal(signal.SIGCONT)
        time.sleep(0.002)


@pytest.mark.parametrize("line", ["export {} -o out.csv", "import {} out"])
def test_an_interrupt_leaves_no_half_written_file(long_table, tmp_path, line):
    with start(*line.format(long_table).split(), cwd=tmp_path) as process:
        pause_while_it_has_open(process, lambda path: path.startswith(str(tmp_path)))
        process.terminate()
        process.send_signal(signal.SIGCONT)
    assert process.returncode == -signal.SIGTERM
    assert files_under(tmp_path) == {}


def test_slow_work_shows_progress_on_a_terminal_and_then_clears_it(long_table):
    master, terminal = open_terminal()
    with start("show", long_table, "--json", stderr=terminal) as process:
        os.close(terminal)
        pause_while_it_has_open(process, lambda path: path == str(long_table))
        time.sleep(0.5)
        process.send_signal(signal.SIGCONT)
        screen = read_terminal(master)
        assert process.stdout.read().startswith("{")
    assert re.fullmatch(r"(reading [█░]{20} +\d+%\r +\r)+", screen)


@pytest.mark.parametrize("line", ["show {}", "check {}", "plot {} s*", "export {}", "tail {}"])
def test_a_long_run_is_read_in_bounded_memory(long_table, line):
    limit = 24 << 20
    call(
        *line.format(long_table).split(),
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
    )


@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 4])
@pytest.mark.parametrize(
    "line", ["show F", "tail F", "plot F x", "compare F F", "check F", "export F", "import F out"]
)
def test_an_empty_or_unknown_file_is_named_in_the_error(tmp_path, content, line):
    (tmp_path / "odd.bin").write_bytes(content)
    assert "odd.bin" in refusal(*line.replace("F", "odd.bin").split(), cwd=tmp_path)


def test_a_run_without_rows_is_no_error(tmp_path):
    run = write_run(tmp_path / "new", [], config={"lr": 0.1})
    assert "No values have been logged" in call("show", run).stdout
    assert "No values have been logged" in call("compare", run, run, "--exact").stdout
    assert "has no rows" in call("tail", run).stderr
    assert "no problems in 0 rows" in call("check", run).stdout
    assert call_json("ls", tmp_path)[0]["step"] is None
    assert "there are none" in refusal("plot", run, "loss")
