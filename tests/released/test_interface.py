"""All that a release recorded as public is still there, and has grown only as it may."""

import ast
import re

import pytest

from support import interface


def sections(record):
    parts = re.split(r"^\[(.+)\]$", record, flags=re.M)
    return {title: text.strip().splitlines() for title, text in zip(parts[1::2], parts[2::2])}


def parameters(text):
    """Each name's (position or None, whether it may be a keyword, default or None)."""
    given = ast.parse(f"def f{text}: pass").body[0].args
    positional = given.posonlyargs + given.args
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    found = {
        each.arg: (index, each in given.args, default and ast.unparse(default))
        for index, (each, default) in enumerate(zip(positional, defaults))
    }
    for each, default in zip(given.kwonlyargs, given.kw_defaults):
        found[each.arg] = (None, True, default and ast.unparse(default))
    if given.vararg:
        found["*"] = (len(positional), False, "()")
    if given.kwarg:
        found["**"] = (None, True, "{}")
    return found


def takes_the_same_calls(then, now):
    then, now = parameters(then), parameters(now)
    are_optional = all(now[name][2] for name in now.keys() - then.keys())
    return are_optional and all(now.get(name) == then[name] for name in then)


def is_kept(line, lines):
    if line in lines:
        return True
    if size := re.fullmatch(r"(struct \w+): size (\d+)", line):
        sizes = [each.split()[-1] for each in lines if each.startswith(f"{size[1]}: size ")]
        may_grow = f"{size[1]}.size: size_t, at 0" in lines
        return may_grow and int(sizes[0]) > int(size[2])
    if call := re.fullmatch(r"((?:class )?[\w.]+)(\(.*\))", line):
        namesakes = [each.removeprefix(call[1]) for each in lines if each.startswith(f"{call[1]}(")]
        return any(takes_the_same_calls(call[2], each) for each in namesakes)
    fewer_operands = re.sub(r" (\w+) \1\.\.\.", r" \1...", line)
    return fewer_operands in lines


def test_the_recorded_interface_is_all_there(release):
    then = sections((release.source / "tests" / "interface.txt").read_text())
    now = sections(interface.describe())
    assert then
    lost = [line for title in then for line in then[title] if not is_kept(line, now.get(title, []))]
    assert lost == []


@pytest.mark.parametrize(
    ("then", "now", "expected"),
    [
        ("f(a, *, b=1)", ["f(a, c=2, *, d=3, b=1)"], True),
        ("f(a, *, b=1)", ["f(a, *, b=2)"], False),
        ("f(a, b=1)", ["f(a, c=2, b=1)"], False),
        ("f(a)", ["f(a, *, b)"], False),
        ("f(a)", ["f(a, /)"], False),
        ("f(a)", ["g(a)"], False),
        ("c A A... [options]", ["c A... [options]"], True),
        ("c A... [options]", ["c A A... [options]"], False),
        ("struct s: size 8", ["struct s: size 16", "struct s.size: size_t, at 0"], True),
        ("struct s: size 24", ["struct s: size 16", "struct s.size: size_t, at 0"], False),
        ("struct s: size 8", ["struct s: size 16"], False),
        ("struct s.x: int, at 8", ["struct s.x: int, at 12"], False),
    ],
)
def test_growth_is_told_from_a_break(then, now, expected):
    assert is_kept(then, now) == expected
