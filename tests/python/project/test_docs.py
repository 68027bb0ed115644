"""The manual's samples run and print what it says, and its links lead somewhere."""

import re

import numpy as np
import pytest

import steptally
from support import transcripts
from support.paths import ROOT
from support.ranks import run_on_ranks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"(<!-- not run: [^\n]+ -->\n)?```python\n(.*?)```", re.DOTALL)


def samples_in(page):
    """Each with its line number, and whether it is to be run. A command runs the scripts."""
    text = page.read_text()
    return [
        (text.count("\n", 0, found.start(2)), found[2], not found[1])
        for found in SAMPLE.finditer(text)
        if not transcripts.SCRIPT.match(found[0])
    ]


def has_scripts(page):
    return transcripts.SCRIPT.search(page.read_text())


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*filter(samples_in, PAGES)], ids=lambda page: page.name)
def test_the_samples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    def run_samples(_rank, samples):
        import os

        del os.environ["RANK"], os.environ["LOCAL_RANK"], os.environ["WORLD_SIZE"]
        names = {"__name__": "__main__"}
        for line, source, is_run in samples:
            code = compile("\n" * line + source, str(page), "exec")
            if is_run:
                exec(code, names)

    monkeypatch.chdir(tmp_path)
    run_on_ranks(1, run_samples, samples_in(page), init=False)


@pytest.mark.parametrize("page", [*filter(has_scripts, PAGES)], ids=lambda page: page.name)
def test_the_commands_of_a_page_print_what_it_shows(page, tmp_path):
    commands = transcripts.commands_in(page)
    assert commands
    with transcripts.terminal(page, tmp_path) as enter:
        for command, shown in commands:
            printed = transcripts.steady(enter(command), tmp_path)
            assert printed == transcripts.steady(shown, tmp_path), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_readmes_loop_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = y = np.arange(4)
    job = {"train": [(x, y)], "val": [(x, x, y)], "step": lambda x, y: 0.5, "predict": np.square}
    exec(samples_in(PAGES[0])[0][1], job)
    history = steptally.read("runs/digits")
    assert list(history["train/loss_epoch"].values) == [0.5] * 10
    assert list(history["val/acc"].values) == [0.5] * 10
