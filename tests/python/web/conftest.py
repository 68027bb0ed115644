import contextlib
import itertools

import pytest

from support.browser import Browser
from support.program import PROGRAM, call


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("profile"))
    yield opened
    opened.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    complaints = chromium.complaints()
    chromium.go("about:blank")
    assert complaints == []


@pytest.fixture(scope="module")
def publish(chromium, tmp_path_factory):
    """Gives the address at which a folder is served, or the file of its report."""
    folder, numbers = tmp_path_factory.mktemp("reports"), itertools.count()
    with contextlib.ExitStack() as servers:

        def published(root, command="serve", *options):
            if command == "serve":
                return servers.enter_context(chromium.server(PROGRAM, "serve", root, "--port", 0))[
                    1
                ]
            report = folder / f"{next(numbers)}.html"
            call("report", root, "-o", report, *options)
            return report

        yield published


@pytest.fixture(scope="module", params=["serve", "report"])
def command(request):
    return request.param
