"""Counting the Python functions of the package that a piece of code enters."""

import os
import sys
from contextlib import contextmanager

import steptally

PACKAGE = os.path.dirname(steptally.__file__) + os.sep


@contextmanager
def frames_of_ours():
    """Gives a list, which gets the name of each."""
    names = []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(None)
