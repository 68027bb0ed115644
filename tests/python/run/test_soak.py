import subprocess
import sys

from support.paths import ROOT


def test_a_short_soak_loses_no_value_and_leaks_nothing():
    command = [sys.executable, ROOT / "tests" / "soak.py", "900000"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "900,000 values" in done.stdout
