"""Describes the public interface, a promise a line. `make interface` records it."""

from support.interface import c, program, python
from support.paths import ROOT

RECORD = ROOT / "tests" / "interface.txt"
HEADING = """\
# The public interface. After a deliberate change, `make interface` writes this file anew.
# Lines may be added, and so may optional parameters and fields of a struct that starts with `size`.
# Any other change breaks a promise.
"""


def describe():
    sections = {**c.describe(), **python.describe(), **program.describe()}
    return HEADING + "".join(
        f"\n[{title}]\n" + "".join(f"{line}\n" for line in lines)
        for title, lines in sections.items()
    )
