import math
import re
import shutil

import numpy as np
import pandas
import pytest

import steptally
from support.pictures import SVG, canvas, curve, picture
from support.program import call, call_json, environment, refusal, write_run, write_table

RATES, SEEDS, STEPS = (0.1, 0.01, 0.001), (0, 1, 2), 40


def losses(rate, seed):
    """They fall, and then rise the more the better they were."""
    return [
        rate + (1 + seed**2) / 7 + (step - 25) ** 2 / 1000 + (step == STEPS - 1) * 1e-3 / rate
        for step in range(STEPS)
    ]


def name(rate, seed):
    return f"lr{rate}_batch16_seed{seed}"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    for rate in RATES:
        for seed in SEEDS:
            rows = [{"loss": v, "tokens": 100 * n**2} for n, v in enumerate(losses(rate, seed))]
            write_run(root / name(rate, seed), rows, config={"opt": {"lr": rate}, "seed": seed})
    return root


def test_ls_shows_and_sorts_by_best_values_and_settings(sweep):
    listed = call_json("ls", sweep, "-m", "max:l*", "-m", "loss", "-c", "opt/*", "-s", "min:loss")
    order = sorted((min(losses(r, s)), r, s) for r in RATES for s in SEEDS)
    assert [(run["metrics"], run["config"]) for run in listed] == [
        ({"max:loss": max(losses(r, s)), "loss": losses(r, s)[-1], "min:loss": low}, {"opt/lr": r})
        for low, r, s in order
    ]
    header, *lines = call("ls", sweep, "--sort", "config/opt/lr", "-r").stdout.splitlines()
    assert header.split()[4:] == ["opt/lr", "format"]
    assert [float(line.split()[-3]) for line in lines] == [r for r in RATES for _ in SEEDS]
    assert 'did you mean "opt/lr"' in refusal("ls", sweep, "--config", "opt/rl")
    assert 'did you mean "loss"' in refusal("ls", sweep, "--sort", "min:los")


def test_a_series_that_is_really_named_min_keeps_its_name(tmp_path):
    for run, first in ("a", 1), ("b", 2):
        write_run(tmp_path / run, [{"x": first, "min:x": 9}, {"x": 5, "min:x": 7}])
    listed = call_json("ls", tmp_path, "-m", "min:x", "-m", "max:min:x")
    assert listed[0]["metrics"] == {"min:x": 7, "max:min:x": 9}
    compared = call_json("compare", tmp_path, "--exact", "--all", "-m", "min:x")
    assert compared["results"] == {"min:x": [{"step": 1, "value": 7}] * 2}


def test_compare_takes_a_folder_and_best_values(sweep):
    compared = call_json("compare", sweep, "-m", "min:loss")
    expected = {str(sweep / name(r, s)): min(losses(r, s)) for r in RATES for s in SEEDS}
    assert compared["results"] == {
        "min:loss": [{"step": 25, "value": expected.pop(run)} for run in compared["runs"]]
    }
    assert not expected
    assert "two runs or more" in refusal("compare", sweep / name(0.1, 0))


@pytest.mark.parametrize("columns", [30, 80])
@pytest.mark.parametrize("series", [1, 12])
def test_tables_turn_or_wrap_and_never_cut_a_number(tmp_path, columns, series):
    numbers = [[10**11 + 100 * run + n for n in range(series)] for run in range(9)]
    for run, values in enumerate(numbers):
        row = {f"a/long/name/{n}": value for n, value in enumerate(values)}
        write_run(tmp_path / f"a_long_name_{run}", [row], config={"lr": 0.123456789 + run})
    for words in ["compare"], ["ls", "-m", "*", "-c", "lr"]:
        screen = call(*words, tmp_path, env=environment(COLUMNS=str(columns))).stdout
        assert max(map(len, screen.splitlines())) <= columns
        shown = set(screen.replace(",", "").split())
        assert {str(value) for values in numbers for value in values} <= shown
        assert {str(0.123456789 + run) for run in range(9)} <= shown


@pytest.mark.parametrize("file", ["scores.csv", "summary.csv"])  # timm's log has the second name.
def test_a_folder_with_one_loose_table_means_that_table(tmp_path, file):
    root, page = tmp_path / "runs", tmp_path / "r.html"
    for run in "ab":
        write_run(root / run, [{"loss": 7.5}])
    table = write_table(root / file, loss=[1.5, 2.25])
    drawn = call("plot", root, "loss")
    assert "2.25" in drawn.stdout
    assert "7.5" not in drawn.stdout
    assert f"name them, as in {root}/*/" in drawn.stderr
    call("compare", "--exact", root, table)
    call("report", root, "-o", page)
    assert '"runlog"' not in page.read_text()
    write_table(root / "second.csv", loss=[1])
    assert ("7.5" in call("plot", root, "loss").stdout) == (file == "scores.csv")


def test_an_unreadable_run_spoils_no_folder(sweep, tmp_path):
    for seed in SEEDS:
        shutil.copytree(sweep / name(0.1, seed), tmp_path / str(seed))
    (tmp_path / "1/run.tally").write_bytes(bytes(range(256)))
    commands = ["compare", tmp_path], ["plot", tmp_path, "loss"], ["report", tmp_path]
    for words in commands:
        assert f"left out the run {tmp_path / '1'}: " in call(*words).stderr
    for more in [], ["-m", "min:loss"]:
        assert "1/run.tally" in call("compare", "--exact", tmp_path, *more, status=2).stderr
    for log in tmp_path.glob("*/run.tally"):
        log.write_bytes(bytes(range(256)))
    for words in commands:
        assert "can be read" in call(*words, status=2).stderr


@pytest.mark.parametrize("broken", "abc")
def test_a_run_that_fails_midway_is_named_and_the_rest_are_shown(tmp_path, broken):
    for run in "abc":
        (tmp_path / run).mkdir()
        last_step = 2.5 if run == broken else 2
        text = f"step,loss\n1,9\n{last_step},{ord(run)}.5\n"
        (tmp_path / run / "metrics.csv").write_text(text)
        (tmp_path / run / "hparams.yaml").write_text(f"lr: 1\nseed: {ord(run)}\n")
    rest = [run for run in "abc" if run != broken]
    for words in ["plot", tmp_path, "loss"], ["compare", tmp_path], ["report", tmp_path]:
        result = call(*words)
        assert f"left out the run {tmp_path / broken}: " in result.stderr
        assert 'the step "2.5"' in result.stderr
        assert [run for run in "abc" if f"{ord(run)}.5" in result.stdout] == rest
        assert "left out" not in refusal(words[0], *sorted(tmp_path.iterdir()), *words[2:])
    assert call_json("compare", tmp_path)["config"] == {"seed": [ord(run) for run in rest]}
    assert "(2 runs)" in call("plot", tmp_path, "loss", "--mean-over", "seed").stdout
    assert "first differ" in call("compare", "--exact", tmp_path, status=2).stdout


def test_plot_against_a_series_or_time(sweep, tmp_path):
    run = sweep / name(0.1, 0)
    x, y = zip(*curve(picture(run, "loss", "--against", "tokens", "--steps", "3:30")))
    assert x == pytest.approx([100 * n**2 for n in range(3, 31)], abs=30)
    assert y == pytest.approx(losses(0.1, 0)[3:31], abs=1e-3)
    assert 'did you mean "tokens"' in refusal("plot", run, "loss", "--against", "token")

    table = write_table(
        tmp_path / "t.csv", wall_time=[1.7e9, 1.7e9 + 600, 1.7e9 + 3600], x=[0, 9, 0]
    )
    for against in "time", "elapsed":
        screen = call("plot", table, "x", "--against", against, env=environment(TZ="UTC")).stdout
        assert "60 min" in screen
        assert ("since 2023-11-14 22:13:20" in screen) == (against == "time")
        top, *_, bottom = canvas(screen)
        assert (len(top) - len(top.lstrip())) / len(bottom) == pytest.approx(1 / 6, abs=0.03)
    untimed = write_table(tmp_path / "untimed.csv", x=[1])
    assert "has a wall time" in refusal("plot", untimed, "x", "--against", "time")


@pytest.mark.parametrize("smoothing", [0, 0.8])
def test_plot_joins_seeds_into_a_mean_with_a_band(sweep, smoothing):
    runs = [sweep / name(0.1, seed) for seed in SEEDS]
    values = pandas.DataFrame([losses(0.1, s) for s in SEEDS]).T.ewm(alpha=1 - smoothing).mean()
    root = picture(*runs, "loss", "--mean-over", "seed", "--smooth", smoothing)
    assert [y for _, y in curve(root)] == pytest.approx(list(values.mean(axis=1)), abs=2e-3)
    outline = [*values.max(axis=1), *values.min(axis=1)[::-1]]
    assert [y for _, y in curve(root, kind="band")] == pytest.approx(outline, abs=2e-3)

    screen = call("plot", sweep, "loss", "--mean-over", "seed", "--smooth", smoothing).stdout
    legend = {float(r): float(v) for r, v in re.findall(r"opt/lr=(\S+) (\S+) \(3 runs\)", screen)}
    expected = {rate: np.mean([losses(rate, seed)[-1] for seed in SEEDS]) for rate in RATES}
    assert legend == pytest.approx(expected, rel=1e-4)
    assert "░" in screen
    assert 'did you mean "seed"' in refusal("plot", sweep, "loss", "--mean-over", "sead")


@pytest.mark.filterwarnings("ignore:.*was NaN")
def test_a_mean_tells_of_short_runs_and_nans(tmp_path):
    for seed, values in enumerate([[1, math.nan, 3], [3, 4, 5, 6], [2, 2, 2, 2]]):
        write_run(tmp_path / str(seed), [{"x": v} for v in values], config={"seed": seed})
    screen = call("plot", tmp_path, "x", "--mean-over", "seed").stdout
    assert re.search(r"mean 4 \(2 of 3 runs\) . not finite at step 1", screen)


def test_a_parent_is_named_and_drawn_up_to_where_it_was_left(tmp_path):
    state = None
    for level, folder in enumerate(["first", "second", "third"]):
        with steptally.Run(tmp_path / "runs" / folder) as run:
            if state:
                run.load_state_dict(state)
            for count in range(15):
                if count == 10:
                    state = run.state_dict()
                run.log("x", 100 * level + run.step)
                run.commit()
    third = tmp_path / "runs/third"
    parent = {"run_id": steptally.read(tmp_path / "runs/second").run_id, "step": 20}
    assert steptally.read(third).parent == parent
    assert call_json("show", third)["parent"] == {**parent, "path": str(tmp_path / "runs/second")}
    assert "parent ../second" in call("show", "../third/", cwd=third).stdout
    assert call_json("show", tmp_path / "runs/first")["parent"] is None
    legend = [span.text for span in picture(third, "x", "--parents").iter(f"{SVG}tspan")][2:]
    assert legend == ["third", "234", "second (parent)", "119", "first (parent)", "9"]

    alone = third.rename(tmp_path / "alone")
    assert f"parent {parent['run_id']}, left at step 20" in call("show", alone).stdout
    assert "is not beside it" in call("plot", alone, "x", "--parents").stderr


def test_the_nearest_32_generations_of_parents_are_drawn(tmp_path):
    state = None
    for generation in range(34):
        with steptally.Run(tmp_path / str(generation)) as run:
            if state:
                run.load_state_dict(state)
            run.log("x", generation)
            run.commit()
            state = run.state_dict()
    screen = call("plot", tmp_path / "33", "x", "--parents").stdout
    assert re.findall(r"(\d+) \(parent\)", screen) == [str(n) for n in range(32, 0, -1)]


def test_a_legend_of_several_lines_stands_in_columns(sweep):
    keys = [key for key in picture(sweep, "loss").iter(f"{SVG}rect") if key.get("width") == "16"]
    assert len(keys) == 9
    columns, lines = ({key.get(axis) for key in keys} for axis in "xy")
    assert 1 < len(columns) == math.ceil(9 / len(lines)) < 9
