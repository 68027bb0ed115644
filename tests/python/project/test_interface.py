"""What is public changes only on purpose."""

import difflib
import re

import pytest

from support import interface
from support.interface import c
from support.paths import NATIVE, ROOT


def test_the_public_interface_is_as_recorded():
    recorded, found = interface.RECORD.read_text(), interface.describe()
    if found != recorded:
        changes = difflib.unified_diff(
            recorded.splitlines(), found.splitlines(), "recorded", "found", n=0, lineterm=""
        )
        advice = "If these changes are meant, record them with `make interface`."
        pytest.fail("\n".join([*changes, advice]), pytrace=False)


def test_the_libraries_export_what_the_headers_declare_and_nothing_else():
    exported = c.exported(NATIVE / "src" / "libsteptally.so")
    exported |= c.exported(NATIVE / "src" / "mpi" / "libsteptally_mpi.so")
    assert exported == c.declared_functions()


def test_every_function_in_the_headers_has_a_comment_of_its_own():
    text = "".join(header.read_text() for header in c.HEADERS)
    commented = re.findall(r"(?<!-) \*/\n(?:TALLY_API|static inline)[^(;]*\b(\w+)\(", text)
    functions = {node["name"] for node in c.declarations() if node["kind"] == "FunctionDecl"}
    assert functions and functions - set(commented) == set()


def test_the_c_reference_names_every_header_and_only_what_they_declare():
    page = (ROOT / "docs" / "c.md").read_text()
    assert {header.name for header in c.HEADERS} == set(re.findall(r"steptally/(\w+\.h)", page))
    named = set(re.findall(r"`(tally_\w+)", page))
    assert named - {node["name"] for node in c.declarations()} == set()
