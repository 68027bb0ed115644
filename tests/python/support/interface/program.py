"""The program's commands and flags, from its help, which it writes from the parser's own tables."""

import re

from support.program import call


def entries(help_text, heading):
    """The first column of the list under a heading."""
    lines = help_text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0].splitlines()
    return [re.match(r" +((?:-\w, )?\S+(?: [A-Z][^ a-z]*(?= |$))?)", line)[1] for line in lines]


def describe():
    overview = call("--help").stdout
    lines = [f"steptally {flag}" for flag in entries(overview, "Options")]
    for command in sorted(entries(overview, "Commands")):
        help_text = call(command, "--help").stdout
        lines.append(help_text.splitlines()[0].removeprefix("Usage: "))
        lines += sorted(f"steptally {command} {flag}" for flag in entries(help_text, "Options"))
    return {"The program": lines}
