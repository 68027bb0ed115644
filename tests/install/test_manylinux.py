"""The wheel of `make wheel`, on a machine that has glibc 2.17 and a Python, and nothing else."""

import json
import re
import shutil
import sys
import zipfile

import pytest

from support.install import packages
from support.install.commands import INSTALLING, run
from support.install.machines import sandbox
from support.install.packages import TRAINED, Environment

pytestmark = pytest.mark.timeout(1200)
VERSION = "{}.{}".format(*sys.version_info)

SERVE = """
import subprocess, sys, urllib.request
with subprocess.Popen([sys.argv[1], "serve", "served", "--port=0"], stdout=-1, text=True) as server:
    print(urllib.request.urlopen(server.stdout.readline()).read().decode())
    server.terminate()
"""
LOADED = """
import steptally
print("config", steptally.read("other").config)
try:
    steptally.Run("remote", sinks=["mlflow:sqlite:///mlflow.db"])
except steptally.Error:
    print(open("/proc/self/maps").read())
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    project = packages.copy_project(tmp_path_factory.mktemp("project"))
    run("make", "wheel", f"PYTHON={sys.executable}", cwd=project, env=INSTALLING)
    (path,) = project.glob("dist/*")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    base = packages.base_environment("wheel", VERSION)
    environment = Environment(base, tmp_path_factory.mktemp("manylinux"))
    environment.pip("install", "--no-index", wheel)
    (environment.folder / "other").mkdir()
    (environment.folder / "other/metrics.csv").write_text("step,loss\n0,1.5\n")
    (environment.folder / "other/hparams.yaml").write_text("opt:\n  lr: 0.25\n")
    return environment


@pytest.fixture(scope="module")
def old_machine(installed, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    glibc = installed.base / "x86_64-conda-linux-gnu/sysroot/lib64"
    shutil.copytree(glibc, root / "lib64", symlinks=True, ignore=shutil.ignore_patterns("locale"))
    return sandbox(root, installed.folder, installed.base)


def test_the_machine_has_the_glibc_that_the_wheel_is_tagged_for(wheel, installed, old_machine):
    code = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert installed.run(*old_machine, installed.python, "-c", code) == "glibc 2.17\n"
    assert "manylinux_2_17_x86_64" in wheel.name


def test_it_logs_shows_and_serves(installed, old_machine):
    assert installed.train_and_show("served", *old_machine) == TRAINED
    page = installed.run(*old_machine, installed.python, "-c", SERVE, installed.program)
    assert "<script" in page


def test_the_program_reads_a_yaml_config(installed, old_machine):
    output = installed.run(*old_machine, installed.program, "show", "other", "--json")
    assert json.loads(output.splitlines()[0])["config"] == {"opt/lr": 0.25}


def test_the_package_loads_the_libraries_that_it_carries(installed, old_machine):
    output = installed.run(*old_machine, installed.python, "-c", LOADED)
    assert "config {'opt': {'lr': 0.25}}" in output
    assert set(re.findall(r"/(\w+/lib(?:yaml|jansson))", output)) == {
        "_libraries/libyaml",
        "_libraries/libjansson",
    }


def test_it_has_their_licences(wheel):
    with zipfile.ZipFile(wheel) as archive:
        texts = [archive.read(name) for name in archive.namelist() if "/licenses/" in name]
    for holder in (b"Petri Lehtinen", b"Kirill Simonov", b"Apache License"):
        assert any(holder in text for text in texts)


def test_it_looks_for_libraries_only_beside_itself(installed):
    for binary in (installed.program, *installed.folder.glob("env/lib/**/steptally/_core.*.so")):
        (paths,) = re.findall(r"PATH.*\[(.*)\]", run("readelf", "--dynamic", binary, cwd="/"))
        assert all(path.startswith("$ORIGIN/") for path in paths.split(":"))
