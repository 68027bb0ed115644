"""Histograms, text, tables and images, as TensorBoard's readers and servers give them."""

import contextlib
import io
import json
import math
import subprocess
import sys
import urllib.parse
import urllib.request
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

import steptally
from support.mlflow_proxy import wait_until
from support.mlflow_server import free_port
from support.program import call

MARKUP = "# a *b* _c_ `d` [e](f) <b>g</b> &amp; \\* |h|\n```\n  λ  = 1\n```\n\n- i\n</p><!-- j"
TABLE = [{"a|<i>": MARKUP, "n": 1, "ok": True}, {"a|<i>": "1", "n": 0.5, "ok": None}]
VALUES = np.random.default_rng(0).standard_normal(10_000).astype(np.float32)


def picture(shade, kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (6, 4), (shade, 0, 0)).save(file, kind)
    return file.getvalue()


def write_run(folder):
    with steptally.Run(folder, sinks="tensorboard") as run:
        for step in range(2):
            run.log("loss", step)
            run.log_samples("weights", VALUES + step, reduce="histogram")
            run.log_text("note", MARKUP)
            run.log_text("note", f"second {step}")
            run.log_table("samples", TABLE)
            run.log_image("seen", picture(step), caption=MARKUP)
            run.log_image("seen", picture(9, "JPEG"))
            run.log_image("reward", picture(7))
            run.commit()
        run.log_text("note", "superseded")
        run.log_image("seen", picture(8))
        run.commit()
        run.flush()
        run.rewind(2)
        run.log_samples("weights", np.array([math.nan, math.inf]), reduce="histogram")
        with pytest.warns(steptally.Warning):
            run.commit()
        run.flush()
        run.log("reward", 5)  # The images had this tag first.
        run.commit()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    write_run(folder / "sink")
    call("export", folder / "sink", "--format", "tensorboard", "-o", folder / "export")
    return folder


class Shown(HTMLParser):
    """The text of each paragraph or cell. Any other element would be the user's markup."""

    def __init__(self, html):
        super().__init__()
        self.texts = [""]
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        assert tag in ("p", "br", "table", "thead", "tbody", "tr", "th", "td")
        self.texts[-1] += "\n" if tag == "br" else ""
        self.texts += [""] if tag in ("p", "th", "td") else []

    def handle_data(self, data):
        self.texts[-1] += data.replace("\n", "").replace("\xa0", " ")


def shown(html):
    return [text for text in Shown(html).texts if text]


@pytest.mark.parametrize("name", ["sink", "export"])
def test_the_event_accumulator_has_them_all(runs, name):
    sizes = dict.fromkeys(["histograms", "images", "tensors"], 0)
    events = EventAccumulator(str(runs / name), sizes).Reload()
    first, _, empty = (each.histogram_value for each in events.Histograms("weights"))
    assert (first.min, first.max, first.num) == (VALUES.min(), VALUES.max(), len(VALUES))
    assert first.sum == math.fsum(VALUES) and sum(first.bucket) == len(VALUES)
    below = np.searchsorted(np.sort(VALUES), first.bucket_limit)
    assert np.abs(np.cumsum(first.bucket) - below).max() <= 0.004 * len(VALUES)
    assert (empty.num, empty.bucket) == (0, [])
    images = {
        tag: [(i.step, i.width, i.height, i.encoded_image_string) for i in events.Images(tag)]
        for tag in events.Tags()["images"]
        if events.Images(tag)
    }
    assert images == {
        "seen": [(step, 6, 4, picture(step)) for step in range(2)],
        "seen/2": [(step, 6, 4, picture(9, "JPEG")) for step in range(2)],
        "reward/image": [(step, 6, 4, picture(7)) for step in range(2)],
    }
    assert [text.step for text in events.Tensors("note/text_summary")] == [0, 1]


@pytest.mark.parametrize("name", ["sink", "export"])
def test_they_read_back_as_they_were_logged(runs, name):
    logged = steptally.read(runs / "sink")
    newest = max((runs / name).glob("*tfevents*"), key=lambda file: file.stat().st_size)
    history = steptally.read(newest)
    assert history.media == logged.media and not history.events
    assert repr(history.histograms) == repr(logged.histograms)
    assert history.media["samples"][0]["rows"] == [list(row.values()) for row in TABLE]
    assert history.media["seen"][0]["caption"] == history.media["note"][0]["text"] == MARKUP


@contextlib.contextmanager
def tensorboard(folder, load_fast):
    port = free_port()
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", "--host=127.0.0.1"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(route, **query):
        address = f"http://127.0.0.1:{port}/data/plugin/{route}?{urllib.parse.urlencode(query)}"
        with opener.open(address) as reply:
            body = reply.read()
        return body if route.endswith("Image") else json.loads(body)

    def has_loaded():
        assert server.poll() is None
        with contextlib.suppress(OSError):
            return all(get("scalars/scalars", run=run, tag="reward") for run in ("sink", "export"))

    with subprocess.Popen([*command, f"--port={port}", f"--load_fast={load_fast}"]) as server:
        try:
            wait_until(has_loaded)
            yield get
        finally:
            server.kill()


@pytest.mark.parametrize("load_fast", ["true", "false"])
def test_a_server_shows_them_and_text_stays_text(runs, load_fast):
    def texts(tag, markdown):
        items = get("text/text", run=run, tag=tag, markdown=markdown)
        return [shown(item["text"]) for item in items]

    with tensorboard(runs, load_fast) as get:
        for run in ("sink", "export"):
            for markdown in ("true", "false"):
                notes = [[MARKUP, f"second {step}"] for step in range(2)]
                assert texts("note/text_summary", markdown) == notes
                cells = [*TABLE[0], MARKUP, "1", "True", "1", "0.5"]
                assert texts("samples/text_summary", markdown) == [cells] * 2
                assert texts("seen/caption", markdown) == [[MARKUP]] * 2
            histograms = get("histograms/histograms", run=run, tag="weights")
            totals = [(step, sum(count for *_, count in lines)) for _, step, lines in histograms]
            assert totals == [(0, len(VALUES)), (1, len(VALUES)), (2, 0)]
            assert all(left <= right for left, right, _ in histograms[0][2])
            assert len(get("distributions/distributions", run=run, tag="weights")) == 3
            assert set(get("images/tags")[run]) == {"seen", "seen/2", "reward/image"}
            images = get("images/images", run=run, tag="seen")
            queries = [dict(urllib.parse.parse_qsl(image["query"])) for image in images]
            files = [get("images/individualImage", **query) for query in queries]
            assert files == [picture(0), picture(1)]


def test_a_long_text_is_shown_in_part_and_read_whole(tmp_path):
    text = "é" * 2**20
    with steptally.Run(tmp_path, sinks="tensorboard") as run:
        run.log_text("long", text)
    (item,) = EventAccumulator(str(tmp_path)).Reload().Tensors("long/text_summary")
    html = markdown_to_safe_html(item.tensor_proto.string_val[0])
    assert 2**19 - 3 <= html.count("é") <= 2**19 and "too long to show" in html
    assert steptally.read(next(tmp_path.glob("*tfevents*"))).media["long"][0]["text"] == text


@pytest.mark.parametrize("sink", ["csv", "jsonl"])
def test_a_table_of_scalars_says_once_what_it_cannot_take(tmp_path, sink):
    with pytest.warns(steptally.Warning) as told, steptally.Run(tmp_path, sinks=sink) as run:
        for step in range(3):
            run.log_samples("weights", VALUES, reduce="histogram")
            run.log_dict({"x": 1} if step == 1 else {})
            run.commit()
    assert len(told) == 1 and 'cannot take histograms, such as "weights"' in str(told[0].message)
    assert len((tmp_path / f"metrics.{sink}").read_text().splitlines()) == 1 + (sink == "csv")
