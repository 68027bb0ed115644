"""What `make demo` and `make test` do on a machine that is not ready for them."""

import shutil
import sys

from support.install.commands import run
from support.install.machines import Machine
from support.install.packages import base_environment
from support.paths import ROOT

MAKE_VENV = ROOT / "scripts" / "make-venv"


def test_a_python_too_old_for_the_pinned_packages_is_refused_before_anything_is_made(tmp_path):
    output = run(MAKE_VENV, base_environment("oldest") / "bin" / "python", cwd=tmp_path, status=1)
    assert "need Python 3.11 or later" in output and "is Python 3.9" in output
    assert not any(tmp_path.iterdir())


def test_an_environment_that_an_earlier_try_left_without_pip_is_completed(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", ".venv", cwd=tmp_path)
    run(MAKE_VENV, "python3", cwd=tmp_path)
    assert str(tmp_path) in run(".venv/bin/python", "-m", "pip", "--version", cwd=tmp_path)


def test_a_user_without_sudo_is_told_what_to_ask_for(tmp_path_factory, tmp_path):
    packages = ["apt", "coreutils", "dash", "dpkg", "grep"]
    machine = Machine(tmp_path_factory.mktemp("root"), packages, tmp_path, ROOT / "scripts")
    shutil.copy(ROOT / "requirements" / "debian-demo.txt", tmp_path)
    script = ROOT / "scripts" / "install-packages"
    output = machine.run("--uid", "1000", script, "debian-demo.txt", status=1)
    assert "apt-get install --no-install-recommends gcc " in output
