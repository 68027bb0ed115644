"""Generated jobs show the same under the engine as under stock Lightning."""

import os

import pytest

from steptally.lightning import Engine
from support.lightning import QUIET
from support.lightning_scripts import Script, assert_same, observe

pytestmark = pytest.mark.filterwarnings(QUIET, "ignore:The ``compute`` method")


@pytest.mark.parametrize("seed", range(int(os.environ.get("STEPTALLY_TEST_SCRIPTS", 60))))
def test_dictionaries_and_logger_calls_match_stock(seed, tmp_path):
    script = Script(seed)
    stock = observe(script, None, tmp_path / "stock")
    assert any(items for *_, items in stock)
    assert_same(observe(script, Engine(), tmp_path / "ours"), stock)
