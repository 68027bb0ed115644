"""Includes and calls point one way."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support.paths import ROOT

# Besides itself, a folder may use these. A folder of the library may also use whatever they may.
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
    "src/view": ["src/history", "src/sinks"],
    "src/system": ["src/base"],
    "src/run": ["src/collective", "src/sinks", "src/history", "src/system"],
    "src/mpi": [],
    "cli": ["src/base", "src/sinks", "src/view"],
    "python/ext": [
        "src/base",
        "src/history",
        "src/reduce",
        "src/exchange",
        "src/run",
        "src/sinks",
        "src/system",
        "src/view",
    ],
    "examples": [],
}


def reach(layer):
    if not layer.startswith("src/"):
        return {layer, *MAY_USE[layer]}
    return {layer}.union(*(reach(lower) for lower in MAY_USE[layer]))


def layer_of(path):
    name = path.as_posix()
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
            allowed = {"include", *reach(layer)}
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
        ("include/steptally/a.h", '"base/b.h"', "src/base/b.h"),
    ],
)
def test_an_include_that_points_another_way_is_found(tmp_path, source, line, header):
    for name, text in [(source, f"#include {line}\n"), (header, "")]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(wrong_includes(tmp_path)) == [f"{source} includes {header}"]


def built_objects(build):
    """Each of the project's sources that a CMake build compiles, with its object file."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(build):
            output = re.search(r" -o (\S+)", entry["command"])[1]
            yield source.relative_to(ROOT), Path(entry["directory"], output)


def calls_between(objects):
    """(caller, callee, symbol) for each function or variable that one source takes from another."""
    sources = {str(output): source for source, output in objects}
    command = ["nm", "--extern-only", "--portability", "--print-file-name", *sources]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    symbols = re.findall(r"^(.+): (\S+) (\w)", listing, re.M)
    homes = {symbol: sources[output] for output, symbol, kind in symbols if kind != "U"}
    return [
        (sources[output], homes[symbol], symbol)
        for output, symbol, kind in symbols
        if kind == "U" and symbol in homes
    ]


def calls_against_the_table(calls):
    headers = "".join(path.read_text() for path in (ROOT / "include/steptally").glob("*.h"))
    public = set(re.findall(r"^TALLY_API [^(]*?(\w+)\(", headers, re.M))
    for caller, callee, symbol in calls:
        layer = layer_of(caller)
        is_outside = not layer.startswith("src/")
        if layer_of(callee) not in reach(layer) and not (is_outside and symbol in public):
            yield f"{caller} calls {symbol} of {callee}"


def calls_in_cycles(calls):
    reached = {source: set() for call in calls for source in call[:2]}
    for caller, callee, _ in calls:
        reached[caller].add(callee)
    for middle, onward in reached.items():  # Warshall's transitive closure.
        for ends in reached.values():
            if middle in ends:
                ends |= onward
    for caller, callee, symbol in calls:
        if caller in reached[callee]:
            yield f"{caller} calls {symbol} of {callee}"


@pytest.fixture(scope="module")
def calls():
    """Of the library, the program and the extension, as `make build` compiled them."""
    found = calls_between(built_objects(ROOT / "build" / "python"))
    assert {"src/run", "cli", "python/ext"} <= {layer_of(caller) for caller, _, _ in found}
    return found


def test_calls_between_folders_follow_the_table(calls):
    assert list(calls_against_the_table(calls)) == []


def test_calls_between_files_make_no_cycle(calls):
    assert list(calls_in_cycles(calls)) == []


def compiled_calls(folder, *functions):
    """Compiles a source for each (source, function, the function that it calls)."""
    objects = []
    for source, name, called in functions:
        code = f"void {called}(void); void {name}(void) {{ {called}(); }}"
        objects.append((Path(source), folder / f"{name}.o"))
        subprocess.run(
            ["cc", "-xc", "-c", "-", "-o", objects[-1][1]], input=code.encode(), check=True
        )
    return calls_between(objects)


@pytest.mark.parametrize(
    ("caller", "symbol", "callee", "is_wrong"),
    [
        ("src/exchange/a.c", "hidden", "src/base/b.c", False),
        ("src/reduce/a.c", "hidden", "src/exchange/b.c", True),
        ("src/runlog/a.c", "tally_reader_open", "src/history/b.c", True),
        ("cli/a.c", "tally_reader_open", "src/history/b.c", False),
        ("cli/a.c", "hidden", "src/history/b.c", True),
        ("python/ext/a.c", "hidden", "src/run/b.c", False),
        ("python/ext/a.c", "hidden", "src/formats/b.c", True),
    ],
)
def test_a_call_against_the_table_is_found(tmp_path, caller, symbol, callee, is_wrong):
    calls = compiled_calls(tmp_path, (caller, "first", symbol), (callee, symbol, "outside"))
    assert (
        list(calls_against_the_table(calls)) == [f"{caller} calls {symbol} of {callee}"] * is_wrong
    )


def test_a_cycle_through_three_files_is_found(tmp_path):
    ring = [("a.c", "a", "b"), ("b.c", "b", "c"), ("c.c", "c", "a")]
    calls = compiled_calls(tmp_path, ("top.c", "top", "a"), *ring)
    assert list(calls_in_cycles(calls)) == [f"{file} calls {to} of {to}.c" for file, _, to in ring]


def test_one_file_makes_every_descriptor():
    """It alone knows to keep clear of the descriptors 0, 1 and 2."""
    makers = "f?open(at)?|freopen|creat|opendir|scandir|dup[23]?|pipe2?|popen|socket(pair)?"
    makers += "|mko?stemps?|tmpfile|memfd_create|eventfd|inotify_init1?|epoll_create1?"
    sources = {str(output): source for source, output in built_objects(ROOT / "build" / "python")}
    command = ["nm", "--undefined-only", "--portability", "--print-file-name", *sources]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    found = re.findall(rf"^(.+): _*(?:{makers})(?:64)?(?:_2)? U", listing, re.M)
    assert {str(sources[output[0]]) for output in found} == {"src/base/file.c"}
