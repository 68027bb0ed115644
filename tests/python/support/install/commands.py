"""Runs commands as a user would who has never seen this checkout."""

import json
import os
import re
import shlex
import subprocess

import pytest

from support.paths import ROOT

# Installers keep the machine's settings, such as its package index, but nothing of the checkout's.
INSTALLING = {
    name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "MAKE"))
}
INSTALLING["PATH"] = os.pathsep.join(
    folder for folder in os.get_exec_path() if not folder.startswith(str(ROOT))
)
EMPTY = {}


def run(*command, cwd, env=None, status=0):
    """Its output and errors together. Without `env`, the command gets the developer's tools."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode != status:
        ending = result.stdout[-6000:]
        pytest.fail(f"{shlex.join(result.args)} gave {result.returncode}:\n{ending}", pytrace=False)
    return result.stdout


def compiler_warnings(build_output):
    assert "Building C" in build_output
    return re.findall(r"^.*: warning: .*$", build_output, re.M)


def cmake_build(source, folder, *options, env=None):
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", *options, cwd=folder.parent, env=env)
    (folder / "build.log").write_text(run("cmake", "--build", ".", cwd=folder, env=env))


def needed_libraries(binary):
    listing = run("readelf", "--dynamic", binary, cwd=binary.parent)
    return set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", listing))


def last_values(call, folder):
    """The last value of each series, as `steptally show` has it. `call` runs the program."""
    values = {
        each["name"]: each["last"]["value"]
        for each in json.loads(call("show", folder, "--json"))["series"]
    }
    table = call("show", folder)
    assert all(name in table for name in values), table
    return values


def documented(language):
    """The first sample in that language of the C reference."""
    page = (ROOT / "docs" / "c.md").read_text()
    return re.search(rf"^```{language}\n(.*?)^```", page, re.M | re.S)[1]
