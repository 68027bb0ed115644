"""What the server answers about finished runs."""

import base64
import csv
import io
import math
import shutil

import numpy as np
import pytest

import steptally
from support.program import AWKWARD_NAMES, call_json, write_run, write_table
from support.server import serving

STEPS = 70_000  # Several segments.
SPIKE, HOLE = 41_237, 12_345
LONG = np.random.default_rng(0).uniform(1, 2, STEPS)
LONG[SPIKE], LONG[HOLE] = 50, math.nan
SEEDS = np.random.default_rng(1).uniform(0, 1, (2, 3, 40))


def log_steps(run, values):
    for value in values:
        run.log("loss", value)
        run.commit()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    sparse = [step if step % 100 == 50 else None for step in range(STEPS)]
    tokens = [7 * step if step % 10 == 0 else None for step in range(STEPS)]
    times = [1.7e9 + step / 4 for step in range(STEPS)]
    epochs = [step // 1000 for step in range(STEPS)]
    columns = {"loss": LONG.tolist(), "val": sparse, "tokens": tokens}
    write_table(root / "long" / "metrics.csv", epoch=epochs, wall_time=times, **columns)
    for rate, seed in np.ndindex(2, 3):
        config = {"lr": rate, "seed": seed, "depth": 4, "password": "hunter2"}
        rows = [{"acc": value} for value in SEEDS[rate, seed].tolist()]
        write_run(root / "sweep" / f"{rate}-{seed}", rows, config=config)
    with steptally.Run(root / "parent") as run:
        log_steps(run, [5, 4, 3])
        state = run.state_dict()
        log_steps(run, [30, 40])
        run.rewind(3)
        log_steps(run, [2, 1, 50])
        run.rewind(5)
    with steptally.Run(root / "child") as run:
        run.load_state_dict(state)
        log_steps(run, [9, 8])
    with steptally.Run(root / "media") as run:
        for step in range(503):
            run.log_samples("weights", np.arange(4.0) + step, reduce="histogram")
            run.commit()
        run.rewind(502)
        run.log_text("sample", AWKWARD_NAMES[0])
        run.log_table("scores", [{"a": 1, "b": "x"}, {"a": math.nan, "b": None}])
        run.log_image("picture", np.full((2, 3), 200, np.uint8), caption="grey")
        run.commit()
    with steptally.Run(root / "restless") as run:
        for step in range(1001):
            log_steps(run, [step, -1])
            run.rewind(step + 1)
    write_table(root / "awkward" / "metrics.csv", **{"=1+1": [1]})
    write_run(root / AWKWARD_NAMES[1], [{AWKWARD_NAMES[0]: 2**62 + 1}])
    return root


@pytest.fixture(scope="module")
def server(root):
    with serving(root) as served:
        yield served


def ids(server, prefix):
    return ",".join(str(r["id"]) for name, r in server.runs().items() if name.startswith(prefix))


def test_the_table_has_status_settings_and_best_values(server):
    runs = server.runs()
    assert [runs["long"][key] for key in ("format", "rows", "step")] == ["csv", STEPS, STEPS - 1]
    assert runs["long"]["started"] == 1.7e9
    assert runs["sweep/1-2"]["status"] == "finished"
    sweep = ids(server, "sweep")
    assert server.ask("names", runs=sweep) == {"series": ["acc"], "attachments": []}
    assert server.ask("settings", runs=sweep)["settings"] == [
        {"key": "depth", "differs": False, "values": ["4"]},
        {"key": "lr", "differs": True, "values": list("000111")},
        {"key": "password", "differs": False, "values": ["***"]},
        {"key": "seed", "differs": True, "values": list("012012")},
    ]
    assert b"hunter2" not in server.fetch("run", run=runs["sweep/0-0"]["id"]).body
    loss, absent = server.ask("values", runs=runs["long"]["id"], name=["loss", "acc"])["series"]
    assert absent["values"] == [None]
    assert loss["values"] == [
        {
            "count": STEPS,
            "nonfinite": 1,
            "last": {"step": STEPS - 1, "value": LONG[-1]},
            "min": {"step": np.nanargmin(LONG), "value": np.nanmin(LONG)},
            "max": {"step": SPIKE, "value": 50},
        }
    ]


def test_nothing_is_told_twice(server):
    answer = server.ask("runs")
    assert server.ask("runs", since=answer["version"]) == {**answer, "runs": []}


@pytest.mark.parametrize("width", [1, 7, 600])
@pytest.mark.parametrize("steps", [(0, STEPS - 1), (10_000, 50_000), (HOLE, SPIKE)])
def test_each_column_keeps_its_extremes_and_its_nan(server, width, steps):
    first, last = steps
    curve = server.curve("long", "loss", width=width, means=1, to=last, **{"from": first})
    np.testing.assert_array_equal([float(y) for y in curve["y"]], LONG[curve["x"]])
    assert curve["x"] == curve["step"] == sorted(set(curve["x"]))
    assert (curve["count"], curve["thinned"]) == (last - first + 1, True)
    wanted = {HOLE, first, last, max(first - 1, 0), min(last + 1, STEPS - 1)}
    inside = np.arange(first, last + 1)
    columns = np.minimum((inside - first) * (width / (last - first)), width - 1).astype(int)
    for part in np.split(inside, np.flatnonzero(np.diff(columns)) + 1):
        wanted |= {part[np.nanargmin(LONG[part])], part[np.nanargmax(LONG[part])]}
    assert set(curve["x"]) == wanted
    assert sum(n for x, n in zip(curve["x"], curve["n"]) if first <= x <= last) == last - first


def test_zooming_comes_down_to_single_points(server):
    points = server.points("long", "loss", to=33_000.5, **{"from": 32_500})
    assert points == [(step, LONG[step]) for step in range(32_499, 33_002)]
    assert [x for x, _ in server.points("long", "loss", to=9, **{"from": 9})] == [8, 9, 10]


def test_smoothing_takes_in_every_point(server):
    import pandas

    expected = pandas.Series(LONG).ewm(alpha=0.01, ignore_na=True).mean().to_numpy().copy()
    expected[HOLE] = math.nan
    for zoom in [{}, {"from": 60_000, "to": 60_020}]:
        curve = server.curve("long", "loss", smooth=0.99, **zoom)
        np.testing.assert_allclose([float(y) for y in curve["smooth"]], expected[curve["x"]])


@pytest.mark.parametrize(
    ("axis", "x_of"),
    [
        ("step", lambda step: step),
        ("epoch", lambda step: step // 1000),
        ("time", lambda step: 1.7e9 + step / 4),
        ("elapsed", lambda step: step / 4),
        ("series:tokens", lambda step: 7 * (step - step % 10)),
    ],
)
def test_each_x_axis(server, axis, x_of):
    steps = range(50, STEPS, 100)
    assert server.points("long", "val", x=axis) == [(x_of(step), step) for step in steps]
    thinned = server.curve("long", "loss", x=axis)
    assert thinned["x"] == [x_of(step) for step in thinned["step"]]
    assert {SPIKE, HOLE} <= set(thinned["step"])


def test_a_point_before_the_other_series_has_no_place(server):
    assert server.curve("long", "tokens", x="series:val", width=10_000)["step"][0] == 50
    assert server.curve("long", "tokens", x="series:none") is None


def test_a_mean_and_a_band_over_seeds(server):
    sweep = ids(server, "sweep")
    answer = server.ask("curves", runs=sweep, name="acc", mean_over="seed")
    assert [group["label"] for group in answer["groups"]] == ["lr=0", "lr=1"]
    for group, values in zip(answer["groups"], SEEDS):
        assert (group["x"], group["n"]) == (list(range(40)), [3] * 40)
        assert (group["low"], group["high"]) == (list(values.min(0)), list(values.max(0)))
        np.testing.assert_allclose(group["y"], values.mean(0))
    narrow = server.ask("curves", runs=sweep, name="acc", mean_over="seed", width=4)["groups"]
    for group, values in zip(narrow, SEEDS):
        assert len(group["x"]) <= 11
        assert (min(group["low"]), max(group["high"])) == (values.min(), values.max())
        assert group["last"] == pytest.approx(values[:, -1].mean())


def test_superseded_rows_events_and_parents(server):
    runs = server.runs()
    curve = server.curve("parent", "loss", superseded=1)
    assert (curve["y"], runs["parent"]["superseded"]) == ([5, 4, 3, 2, 1], 3)
    assert [(line["x"], line["y"]) for line in curve["superseded"]] == [
        ([3, 4], [30, 40]),
        ([5], [50]),
    ]
    assert [(event["kind"], event["x"]) for event in curve["events"]] == [
        ("rewind", 3),
        ("rewind", 5),
    ]
    parent = {"run_id": runs["parent"]["run_id"], "path": "parent", "id": runs["parent"]["id"]}
    assert (runs["child"]["parent"], runs["parent"]["parent"]) == ({**parent, "step": 3}, None)
    (line,) = server.curve("child", "loss", parents=1)["parents"]
    assert (line["run"], line["x"], line["y"]) == (parent["id"], [0, 1, 2], [5, 4, 3])


def test_only_the_latest_events_and_stretches_are_kept(server):
    run = server.ask("run", run=ids(server, "restless"))
    assert run["events"] == 1001
    assert [event["step"] for event in run["latest_events"]] == list(range(2, 1002))
    curve = server.curve("restless", "loss", superseded=1)
    assert [event["x"] for event in curve["events"]] == list(range(952, 1002))
    assert [line["x"] for line in curve["superseded"]] == [[step] for step in range(982, 1002)]


def test_attachments_are_listed_and_fetched(server):
    from PIL import Image

    run = ids(server, "media")

    def contents(name, items):
        return server.ask("contents", run=run, name=name, items=items)["items"]

    kinds = {"picture": "image", "sample": "text", "scores": "table", "weights": "histogram"}
    listed = server.ask("names", runs=run)["attachments"]
    assert {each["name"]: each["kind"] for each in listed} == kinds
    assert server.ask("attachments", name="weights")["runs"][0]["step"] == list(range(502))
    assert [
        (each["item"], each["min"], each["sum"], sum(each["counts"]))
        for each in contents("weights", "0,501-600")
    ] == [(0, 0, 6, 4), (501, 501, 2010, 4)]
    assert len(contents("weights", "0-499")) == 500
    assert server.fetch("contents", run=run, name="weights", items="0-500").status == 400
    assert contents("sample", 0)[0]["text"] == AWKWARD_NAMES[0]
    assert contents("scores", 0)[0]["rows"] == [[1, "x"], ["NaN", None]]
    (image,) = contents("picture", 0)
    assert (image["step"], image["type"], image["caption"]) == (502, "image/png", "grey")
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(image["data"]))))
    assert pixels.tolist() == [[200] * 3] * 2


def test_attachments_of_event_files_are_listed_and_fetched(tmp_path):
    from PIL import Image
    from tensorboardX import SummaryWriter

    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    with SummaryWriter(str(tmp_path)) as writer:
        for step in (4, 9):
            writer.add_histogram("weights", np.arange(4.0) + step, step)
            writer.add_text("sample", f"step {step}", step)
            writer.add_image("picture", pixels + step, step, dataformats="HWC")
    with serving(tmp_path) as server:
        last = {}
        for listed in server.ask("names")["attachments"]:
            (run,) = server.ask("attachments", name=listed["name"])["runs"]
            assert (run["kind"], run["step"]) == (listed["kind"], [4, 9])
            (last[run["kind"]],) = server.ask("contents", run=0, name=listed["name"], items=1)[
                "items"
            ]
    assert [last["histogram"][key] for key in ("count", "min", "max", "sum")] == [4, 9, 12, 42]
    assert last["text"]["text"] == "step 9"
    image = Image.open(io.BytesIO(base64.b64decode(last["image"]["data"])))
    np.testing.assert_array_equal(image, pixels + 9)


def test_an_answer_stops_at_64_mib_of_attachments(tmp_path):
    with steptally.Run(tmp_path) as run:
        for _ in range(65):
            run.log_text("long", "x" * (2**20 - 100))
            run.commit()
    with serving(tmp_path) as server:
        assert len(server.ask("contents", run=0, name="long", items="1-64")["items"]) == 64
        refusal = server.fetch("contents", run=0, name="long", items="0-64")
    assert (refusal.status, b"64 MiB at most" in refusal.body) == (400, True)


def test_many_runs_share_100_000_columns(tmp_path):
    table = write_table(tmp_path / "0" / "metrics.csv", loss=[0, 1] * 10_000)
    for copy in range(1, 11):
        shutil.copytree(table.parent, tmp_path / str(copy))
    with serving(tmp_path) as server:
        ten, eleven = (
            server.ask("curves", runs=runs, name="loss", width=10_000)["curves"]
            for runs in ("0-9", "0-10")
        )
    assert [len(curve["x"]) for curve in ten] == [20_000] * 10
    # Each column has its least and its greatest, and the line also its last point.
    assert [len(curve["x"]) // 2 for curve in eleven] == [100_000 // 11] * 11


def test_csv_has_every_point_in_the_range(server):
    chart = {"name": "loss", "x": "elapsed", "from": 100, "to": 10_000}
    body = server.fetch("csv", runs=ids(server, "long"), **chart).body.decode()
    header, *lines = csv.reader(io.StringIO(body))
    assert header == ["run", "step", "epoch", "wall_time", "elapsed", "loss"]
    expected = [[s, s // 1000, 1.7e9 + s / 4, s / 4, LONG[s]] for s in range(400, 40_001)]
    np.testing.assert_array_equal([[float(c) for c in line[1:]] for line in lines], expected)
    assert server.fetch("csv", name="=1+1").body.endswith(b",'=1+1\r\nawkward,0,0,,1\r\n")


def test_findings_are_those_of_check(server, root):
    problems = server.ask("findings", run=ids(server, "long"))["problems"]
    assert problems == call_json("check", root / "long", status=1)["problems"] != []


def test_names_stay_text_and_ints_stay_whole(server):
    assert AWKWARD_NAMES[1] in server.runs()
    assert AWKWARD_NAMES[0] in server.ask("names")["series"]
    assert b"<" not in server.fetch("runs").body + server.fetch("names").body
    answer = server.ask("values", runs=ids(server, "<"), name=AWKWARD_NAMES[0])
    assert answer["series"][0]["values"][0]["last"]["value"] == 2**62 + 1


@pytest.mark.parametrize(
    ("route", "parameters", "status", "cause"),
    [
        ("curves", {}, 400, '"name" is missing'),
        ("curves", {"name": "a", "width": 10_001}, 400, "from 1 to 10000"),
        ("curves", {"name": "a", "smooth": "nan"}, 400, '"smooth" takes a number'),
        ("curves", {"name": "a", "from": 2, "to": 1}, 400, '"to" takes a number'),
        ("csv", {"name": "a", "x": "€" * 40}, 400, '"x" takes step'),
        ("names", {"runs": "1,,2"}, 400, "not a list"),
        ("values", {"name": "a\0b"}, 400, "null"),
        ("run", {"run": 10**30}, 404, "no run"),
        ("nothing", {}, 404, "no answer"),
    ],
)
def test_a_bad_request_is_told_why(server, route, parameters, status, cause):
    response = server.fetch(route, **parameters)
    assert response.status == status
    assert cause in response.body.decode().replace('\\"', '"')
