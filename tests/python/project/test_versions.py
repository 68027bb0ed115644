"""The oldest supported releases: the docs, the check and the tested environment name the same."""

import importlib
import re
import sys
import warnings
from types import ModuleType

import pytest

import steptally
from steptally._versions import OLDEST, warn_if_old
from support.paths import ROOT
from support.ranks import run_on_ranks

RECIPE = ROOT / "tests" / "environments" / "oldest-frameworks"
ADAPTERS = r"steptally\.(lightning|ignite|transformers|_backends\.(torch|jax))"


def test_the_docs_table_is_that_of_the_check():
    section = (ROOT / "docs" / "install.md").read_text().partition("## Versions")[2]
    rows = re.findall(r"^\| (`.+?) \| ([\d.]+) \|", section.partition("\n## ")[0], re.M)
    assert {name: oldest for cell, oldest in rows for name in re.findall(r"\w+", cell)} == OLDEST


@pytest.mark.parametrize("name", OLDEST)
def test_the_environment_pins_the_oldest_release(name):
    # Lightning's two packages are made from one source, so one is tested.
    package = {"torch": "pytorch", "ignite": "pytorch-ignite"}.get(name, name)
    package = "pytorch-lightning" if name.endswith("lightning") else package
    pins = (RECIPE / "conda.txt").read_text() + (RECIPE / "pip.txt").read_text()
    (pinned,) = re.findall(rf"^{package}==?([\w.]+)", pins, re.M)
    assert f"{pinned}.".startswith(f"{OLDEST[name]}.")


def messages_of(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments)
    return [str(each.message) for each in caught if each.category is steptally.Warning]


@pytest.mark.parametrize(
    ("version", "is_old"),
    [
        *((version, True) for version in ["1.13.1", "2.0.1+cu118", "2.0.99.dev3"]),
        *((version, False) for version in ["2.1", "2.1.0a0+git7", "2.10.0", "10.0", "main", None]),
    ],
)
def test_versions_compare_by_their_numbers(version, is_old):
    module = ModuleType("torch")
    module.__version__ = version
    assert len(messages_of(warn_if_old, module)) == is_old


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("torch", "steptally.Run().close()"),
        ("jax", "steptally.Run(backend='jax').close()"),
        ("torch", "steptally.lightning.Engine()"),
        ("pytorch_lightning", "steptally.lightning.Engine()"),
        ("ignite", "steptally.ignite.Logger(backend='serial').close()"),
        ("torch", "steptally.transformers.Callback()"),
        ("transformers", "steptally.transformers.Callback()"),
        ("mlflow", "__import__('steptally._mlflow')._mlflow.Client('unused')"),
    ],
)
def test_an_older_release_gets_one_warning_and_is_used(name, start):
    def job(rank):
        module = importlib.import_module(name)
        # The check comes with an adapter's import, which another test may have had preloaded.
        for each in [each for each in sys.modules if re.match(ADAPTERS, each)]:
            del sys.modules[each]
            vars(steptally).pop(each.removeprefix("steptally."), None)
        importlib.import_module("steptally._versions").OLDEST[name] = "999.0"
        return str(module.__version__), messages_of(eval, start, {"steptally": steptally})

    ((found, messages),) = run_on_ranks(1, job, preload=["steptally.lightning"])
    assert [each.partition(",")[0] for each in messages] == [f"{name} {found} is older than 999.0"]
