"""What several files of these tests share."""

import pytest

from support.lightning import PACKAGE
from support.lightning_resumes import BATCHES, MEANS, SAMPLES, fit, history
from support.ranks import Ranks


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    fit(folder)
    assert history(folder)["x_epoch"] == MEANS
    assert history(folder)["count"][-1] == (9, 1, 2 * BATCHES * SAMPLES)
    return history(folder)


@pytest.fixture(scope="module")
def ranks():
    preload = PACKAGE, "steptally.lightning", "support.lightning_resumes"
    with Ranks(2, preload=preload) as started:
        yield started
