"""Includes point one way."""

import re

import pytest

from support.paths import ROOT

# Besides itself and the public headers, a folder may include these, and whatever they may.
MAY_USE = {
    "include": [],
    "src/base": [],
    "src/reduce": ["src/base"],
    "src/exchange": ["src/reduce"],
    "src/collective": ["src/exchange"],
    "src/runlog": ["src/base"],
    "src/formats": ["src/base"],
    "src/sinks": ["src/formats", "src/runlog"],
    "src/history": ["src/formats", "src/runlog"],
    "src/system": ["src/base"],
    "src/run": ["src/exchange", "src/sinks", "src/history", "src/system"],
    "src/mpi": [],
    "cli": ["src/base"],
    "python/ext": ["src/run"],
    "examples": [],
}
# Headers that are neither installed nor exported: the library shares them with the extension alone.
PRIVATE = "include/steptally/private"
PUBLIC_ONLY = ("include", "src/mpi", "cli", "examples")


def reach(layer):
    return {layer}.union(*(reach(lower) for lower in MAY_USE[layer]))


def layer_of(path):
    name = path.as_posix()
    if name.startswith(f"{PRIVATE}/"):
        return PRIVATE
    layers = [layer for layer in MAY_USE if name.startswith(f"{layer}/")]
    assert layers, f"{name} is in no layer: add its folder to MAY_USE"
    return layers[0]


def included_files(root, source):
    """The project's files that a source includes, found as the compiler would find them."""
    text = source.read_text()
    folders = [source.parent, root / "include", root / layer_of(source.relative_to(root))]
    folders += [root / "src", root / "cli", root / "python" / "ext", root]
    for quoted, angled in re.findall(r'^\s*#\s*include\s*(?:"(.+?)"|<(.+?/.+?)>)', text, re.M):
        found = [folder / (quoted or angled) for folder in folders]
        found = [path.resolve().relative_to(root) for path in found if path.is_file()]
        assert found or angled, f'{source} includes "{quoted}", which is not in the project'
        yield from found[:1]


def wrong_includes(root):
    for folder in ("include", "src", "cli", "python/ext", "examples"):
        for source in sorted((root / folder).rglob("*.[ch]")):
            layer = layer_of(source.relative_to(root))
            allowed = {"include"} if layer == PRIVATE else {"include", *reach(layer)}
            if layer not in PUBLIC_ONLY:
                allowed.add(PRIVATE)
            for header in included_files(root, source):
                if layer_of(header) not in allowed:
                    yield f"{source.relative_to(root)} includes {header}"


def test_includes_point_one_way():
    assert list(wrong_includes(ROOT)) == []


@pytest.mark.parametrize(
    ("source", "line", "header"),
    [
        ("src/reduce/a.c", '"exchange/b.h"', "src/exchange/b.h"),
        ("src/sinks/files/a.h", '"../../history/b.h"', "src/history/b.h"),
        ("cli/a.c", "<runlog/b.h>", "src/runlog/b.h"),
        ("include/steptally/a.h", '"steptally/private/b.h"', f"{PRIVATE}/b.h"),
    ],
)
def test_an_include_that_points_another_way_is_found(tmp_path, source, line, header):
    for name, text in [(source, f"#include {line}\n"), (header, "")]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(wrong_includes(tmp_path)) == [f"{source} includes {header}"]
