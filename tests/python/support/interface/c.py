"""The C interface: declarations as clang parses them, and numbers as a program has them."""

import functools
import json
import re
import subprocess
import tempfile
from pathlib import Path

from support.paths import ROOT

HEADERS = sorted((ROOT / "include" / "steptally").glob("*.h"))
INCLUDES = "".join(f"#include <steptally/{header.name}>\n" for header in HEADERS)


def exported(library):
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


def clang(*arguments, source=INCLUDES):
    mpi = subprocess.check_output(["pkg-config", "--cflags", "mpi-c"], text=True).split()
    command = ["clang", "-std=c11", f"-I{ROOT}/include", *mpi, "-xc", "-", *arguments]
    return subprocess.check_output(command, input=source, text=True)


@functools.cache
def declarations():
    dump = clang("-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=tally_")
    return [json.loads(node) for node in re.findall(r"^\{$.*?^\}$", dump, re.M | re.S)]


def declared_functions():
    """Those that a library must export."""
    functions = [node for node in declarations() if node["kind"] == "FunctionDecl"]
    return {node["name"] for node in functions if not node.get("inline")}


def children(node, *kinds):
    return [child for child in node.get("inner", []) if child["kind"] in kinds]


def type_of(node):
    return node["type"]["qualType"].replace("_Bool", "bool")


def lines_of(node):
    """Pairs of a text and a C expression, whose value follows it; or None."""
    name, kind = node["name"], node["kind"]
    if kind == "FunctionDecl":
        yield f"{'inline' if node.get('inline') else 'function'} {name}: {type_of(node)}", None
    elif kind == "EnumDecl":
        for constant in children(node, "EnumConstantDecl"):
            yield f"enum {name}.{constant['name']} = ", constant["name"]
    elif kind == "RecordDecl" and node.get("completeDefinition"):
        yield f"struct {name}: size ", f"sizeof({name})"
        for record in (node, *children(node, "RecordDecl")):
            for field in (field for field in children(record, "FieldDecl") if "name" in field):
                text = f"struct {name}.{field['name']}: {type_of(field)}, at "
                yield text, f"offsetof({name}, {field['name']})"
    elif kind == "TypedefDecl" and type_of(node) != f"enum {name}":
        yield f"typedef {name}: {type_of(node)}", None


def evaluate(expressions):
    calls = "".join(f'printf("%lld ", (long long){expression});' for expression in expressions)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "evaluate"
        clang("-o", program, source=f"{INCLUDES}#include <stdio.h>\nint main(void) {{{calls}}}")
        return dict(zip(expressions, subprocess.check_output(program, text=True).split()))


def describe():
    lines = [line for node in declarations() for line in lines_of(node)]
    macros = re.findall(r"^#define (TALLY_\w+) \d", clang("-E", "-dM"), re.M)
    lines += [(f"define {name} = ", name) for name in macros]
    values = evaluate([expression for _, expression in lines if expression])
    described = [text + values.get(expression, "") for text, expression in lines]
    # By name, with the members of each in their own order, so that a move is no change.
    described.sort(key=lambda line: re.match(r"\w+ \w+", line).group())
    return {
        "C headers": [f"steptally/{header.name}" for header in HEADERS],
        "C, on a 64-bit machine": described,
    }
