"""The types that a user's checker infers, and the stubs against the extension."""

import os
import subprocess
import sys

from support.paths import ROOT

TYPED = ROOT / "tests" / "python" / "project" / "typed"


def check(*command, cwd):
    environment = {**os.environ, "MYPYPATH": str(ROOT / "python")}
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def mypy(*arguments, cache):
    # As for any installed package, errors within steptally are not the user's to see.
    options = "--config-file=", "--strict", "--follow-imports=silent"
    check("mypy", *options, f"--cache-dir={ROOT / 'build' / cache}", *arguments, cwd=TYPED)


def test_the_collectives_infer_their_types_with_torch():
    mypy("plain_values.py", "arrays.py", cache="mypy-with-frameworks")


def test_the_collectives_infer_their_types_with_no_framework_installed():
    mypy("--no-site-packages", "plain_values.py", cache="mypy-alone")


def test_the_stubs_match_the_extension(tmp_path):
    settings = tmp_path / "mypy.ini"
    # The adapters would draw in every framework, and stubtest keeps no cache.
    adapters = ",".join(
        f"steptally.{name}" for name in ("distributed", "ignite", "lightning", "transformers")
    )
    settings.write_text(
        f"[mypy]\nfollow_imports = silent\n[mypy-{adapters}]\nfollow_imports = skip\n"
    )
    # Before Python 3.12, the buffer protocol has no method at run time.
    (tmp_path / "allowed").write_text(r".*\.__buffer__" if sys.version_info < (3, 12) else "")
    options = f"--mypy-config-file={settings}", "--allowlist=allowed"
    check("mypy.stubtest", *options, "steptally._core", cwd=tmp_path)
