"""Runs the installed steptally program, and writes runs for it to read."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from pathlib import Path

import steptally

PROGRAM = Path(
    os.environ.get("STEPTALLY_TEST_PROGRAM") or Path(sys.executable).parent / "steptally"
)
STYLE = re.compile(r"\x1b\[[0-9;]*m")

# Markup, quotes, a terminal's escapes in 7 and 8 bits, a change of direction, a line break.
AWKWARD_NAMES = [
    "</script><script>window.ran=1</script>",
    "<img src=x onerror='window.ran=1'>",
    'say "hi" & ]]> <!-- {{page.js}} %s%n',
    "\x1b]0;title\x07\x1b[2J\x9b31m\u202eab\ncd",
    "__proto__",
]


def environment(**settings):
    """Ours, without what the developer has set for their own terminal."""
    kept = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
    return {**kept, "TERM": "xterm-256color", **settings}


def start(*arguments, **options):
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "env": environment(),
        **options,
    }
    return subprocess.Popen([PROGRAM, *map(str, arguments)], encoding="utf-8", **options)


def call(*arguments, status=0, **options):
    with start(*arguments, **options) as process:
        output, errors = process.communicate()
    assert process.returncode == status, errors or output
    return subprocess.CompletedProcess(arguments, status, output, errors)


def refusal(*arguments, **options):
    """The message of a call that must fail."""
    result = call(*arguments, status=2, **options)
    assert not result.stdout
    return result.stderr


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def call_json(*arguments, **options):
    return strict_json(call(*arguments, "--json", **options).stdout)


def open_terminal(columns=100):
    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    return master, terminal


def read_terminal(master):
    output = b""
    with contextlib.suppress(OSError):  # How Linux reports that the other side has closed.
        while chunk := os.read(master, 65536):
            output += chunk
    os.close(master)
    return output.decode().replace("\r\n", "\n")


def on_terminal(*arguments, columns=100, status=0, errors_too=False, **settings):
    """What the program prints on a pseudo-terminal."""
    master, terminal = open_terminal(columns)
    errors = terminal if errors_too else subprocess.DEVNULL
    with start(*arguments, stdout=terminal, stderr=errors, env=environment(**settings)) as process:
        os.close(terminal)
        screen = read_terminal(master)
    assert process.returncode == status, screen
    return screen


def write_run(folder, rows, **options):
    """A run log with a row for each dict, which may have a "step" and a "wall_time"."""
    with steptally.Run(folder, **options) as run:
        for row in rows:
            run.log_dict(row, reduce="last")
            run.commit()
    return folder


def write_table(path, **columns):
    """A CSV file. None leaves a cell empty, and the steps count from 0 unless they are given."""
    columns = {"step": range(len(next(iter(columns.values())))), **columns}
    lines = [columns, *zip(*columns.values())]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(",".join("" if c is None else str(c) for c in line) + "\n" for line in lines)
    )
    return path
