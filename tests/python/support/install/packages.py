"""The sources that users install from, and the Python environments that they install into."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.install.commands import EMPTY, INSTALLING, last_values, run
from support.paths import ROOT

TRAINER = ROOT / "tests" / "install" / "consumer" / "trainer.py"
TRAINED = {"loss_step": 0.125, "loss_epoch": 0.46875, "samples": 32, "cancelling": 0.25}

# Tests that need no framework, once those are left out that pytest's -k finds by the words below.
FRAMEWORK_FREE = [
    "run/test_interrupts.py",
    "run/test_lifecycle.py",
    "run/test_model.py",
    "sinks/test_object_sinks.py",
    "history/test_read_tables.py",
    "run/test_rows.py",
]
NEED_A_FRAMEWORK = "(rank and not test_model) or lightning"


def project_files():
    """As git would commit them now."""
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return {name for name in listing.split("\0") if (ROOT / name).is_file()}


def copy_project(folder):
    for name in project_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


def build_sdist(folder):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", ".", ROOT, cwd=folder)
    (sdist,) = folder.glob("*.tar.gz")
    return sdist


def base_environment(name, *version):
    """The folder of a Python of tests/environments."""
    script = ROOT / "scripts" / "make-environment"
    return Path(subprocess.check_output([script, name, *version], text=True).strip())


class Environment:
    """A virtual environment with nothing in it, not even pip."""

    def __init__(self, base, folder):
        self.base, self.folder = base, folder
        self.python = folder / "env" / "bin" / "python"
        self.program = folder / "env" / "bin" / "steptally"
        self.run(base / "bin" / "python", "-m", "venv", "--without-pip", "env")

    def run(self, *command, status=0):
        return run(*command, cwd=self.folder, env=EMPTY, status=status)

    def pip(self, *arguments, **variables):
        pip = [self.base / "bin" / "python", "-m", "pip", "--python", self.python]
        return run(*pip, *arguments, cwd=self.folder, env=INSTALLING | variables)

    def build(self, command, source, compiler):
        self.build_output = self.pip(command, "--verbose", source, CC=compiler)

    def train_and_show(self, name, *launcher):
        self.run(*launcher, self.python, "-W", "error", shutil.copy(TRAINER, self.folder), name)
        return last_values(lambda *words: self.run(*launcher, self.program, *words), name)

    def run_framework_free_tests(self):
        """pytest is borrowed from the base, which has neither numpy nor a framework."""
        tools = next(self.base.glob("lib/python3.*/site-packages"))
        files = [ROOT / "tests" / "python" / name for name in FRAMEWORK_FREE]
        pytest = [self.python, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-q", "--tb=short"]
        env = {"PATH": os.defpath, "PYTHONPATH": str(tools)}
        run(
            *pytest,
            "--basetemp=tests",
            "-k",
            f"not ({NEED_A_FRAMEWORK})",
            *files,
            cwd=self.folder,
            env=env,
        )
