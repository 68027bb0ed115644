"""Follows a page of the manual as its reader would: saves its scripts, and types its commands.

A script is a Python block whose first line is a comment with its file's name. A command is a line
after "$ " in a console block, and the lines up to the next are what it prints.
"""

import contextlib
import os
import re
import subprocess
import sysconfig

from support.ranks import free_port

SCRIPT = re.compile(r"```python\n(# (\w+\.py)\n.*?)```", re.DOTALL)
CONSOLE = re.compile(r"```console\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
VARYING = [
    (r"\d\d:\d\d:\d\d", "TIME"),
    (r"just now|[\d.]+ (m?s|min)( ago)?\b", "A WHILE"),
    (r":\d+/\?token=\S+", "/ADDRESS"),
    (r"(?<=\S) +", " "),  # A column is as wide as its times.
]


def commands_in(page):
    """Each command with its output."""
    return [each for block in CONSOLE.findall(page.read_text()) for each in COMMAND.findall(block)]


def steady(output, folder):
    """Without what differs from one time or place to the next."""
    output = output.replace(f"{folder}/", "")
    for pattern, replacement in VARYING:
        output = re.sub(pattern, replacement, output)
    return [line.rstrip() for line in output.splitlines()]


@contextlib.contextmanager
def terminal(page, folder):
    """A function that gives a command's output. A server or a background job runs to the end."""
    for source, name in SCRIPT.findall(page.read_text()):
        (folder / name).write_text(source)
    environment = {
        **os.environ,
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "COLUMNS": "90",
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": str(free_port()),
    }

    def enter(command):
        process = subprocess.Popen(
            f"exec env {command.removesuffix('&')}",
            shell=True,
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        running.enter_context(process)
        running.callback(process.kill)
        if command.endswith("&"):
            return ""
        if command.startswith("steptally serve"):
            return process.stdout.readline()
        return process.communicate()[0]

    with contextlib.ExitStack() as running:
        yield enter
