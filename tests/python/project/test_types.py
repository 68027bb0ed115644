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


def settings(folder, skipped, but):
    """A config file with which mypy reads less. All of the frameworks would take it a minute."""
    (folder / "mypy.ini").write_text(
        # As for any installed package, errors within steptally are not the user's to see.
        "[mypy]\nfollow_imports = silent\n"
        f"[mypy-{','.join(skipped)}]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
        f"[mypy-{','.join(but)}]\nfollow_imports = silent\n"
    )
    return folder / "mypy.ini"


def mypy(*arguments):
    check("mypy", "--strict", f"--cache-dir={os.devnull}", *arguments, cwd=TYPED)


def test_the_collectives_infer_their_types_with_torch(tmp_path):
    adapters = ["accelerate", "ignite", "lightning", "transformers", "wandb"]
    skipped = ["torch.*", "jax.*", "mlflow.*", "pandas.*", "polars.*"]
    skipped += [f"steptally.{name}" for name in adapters]
    arrays = ["torch", "torch._C", "torch._tensor", "torch.nn", "torch.nn.parameter"]
    arrays += ["jax", "jax._src.basearray"]
    # A type from a skipped module would be Any, which proves nothing.
    options = f"--config-file={settings(tmp_path, skipped, arrays)}", "--disallow-any-unimported"
    mypy(*options, "plain_values.py", "arrays.py")


def test_the_collectives_infer_their_types_with_no_framework_installed():
    mypy("--config-file=", "--follow-imports=silent", "--no-site-packages", "plain_values.py")


def test_the_stubs_match_the_extension(tmp_path):
    config = settings(tmp_path, ["steptally.*"], but=["steptally._core"])
    # Before Python 3.12, the buffer protocol has no method at run time.
    (tmp_path / "allowed").write_text(r".*\.__buffer__" if sys.version_info < (3, 12) else "")
    options = f"--mypy-config-file={config}", "--allowlist=allowed"
    check("mypy.stubtest", *options, "steptally._core", cwd=tmp_path)
