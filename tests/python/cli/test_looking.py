"""show, ls and tail."""

import math
import os
import random
import signal
import subprocess
import sys

import pytest

import steptally
from support.program import call, call_json, refusal, start, strict_json, write_run, write_table

NAN = float("nan")


def sparkline(path):
    return call("show", path).stdout.splitlines()[-1].split()[-1]


def test_show_gives_each_series_count_last_least_and_greatest(tmp_path):
    generator = random.Random(1)
    rows = [{"step": 3 * n, "a": generator.gauss(0, 1)} for n in range(1000)]
    for row in rows[::7]:
        row["big"] = 2**62 + generator.randrange(100)  # Doubles cannot tell these apart.
    config = {"lr": 3e-4, "model": {"depth": 4, "name": "mlp"}, "tags": ["x"], "amp": True}
    shown = call_json("show", write_run(tmp_path, rows, config=config))

    assert (shown["status"], shown["rows"], shown["step"]) == ("finished", 1000, 2997)
    assert shown["config"] == {
        "lr": 3e-4,
        "model/depth": 4,
        "model/name": "mlp",
        "tags": ["x"],
        "amp": True,
    }
    for series, name in zip(shown["series"], ["a", "big"], strict=True):
        points = [{"step": row["step"], "value": row[name]} for row in rows if name in row]
        assert series == {
            "name": name,
            "count": len(points),
            "last": points[-1],
            "min": min(points, key=lambda point: point["value"]),
            "max": max(points, key=lambda point: point["value"]),
            "nonfinite": 0,
        }


def test_show_prints_the_config_and_a_line_a_series(tmp_path):
    rows = [{"step": 1000 * n, "loss": value} for n, value in enumerate([4.0, 8.0, 1.0, 2.5])]
    lines = call("show", write_run(tmp_path, rows, config={"lr": 0.1})).stdout.splitlines()
    assert "finished · run log · step 3,000" in lines[0]
    assert "lr=0.1" in lines
    assert " ".join(lines[-1].split()) == "loss 4 2.5 @3,000 1 @2,000 8 @1,000 ▄█▁▂"


def test_a_nan_is_counted_and_marked_and_is_no_extreme(tmp_path):
    table = write_table(tmp_path / "t.csv", loss=[NAN, 2.0, 1.0, NAN])
    (series,) = call_json("show", table)["series"]
    assert [series[key]["value"] for key in ("last", "min", "max")] == ["NaN", 1.0, 2.0]
    assert series["nonfinite"] == 2
    assert sparkline(table) == "!█▁!"


@pytest.mark.parametrize("step", [0, 23_456, 49_999])
def test_a_sparkline_shows_a_one_step_spike(tmp_path, step):
    values = [1 + 0.1 * math.sin(n) + 0.2 * n / 50_000 for n in range(50_000)]
    values[step] = 9.0
    line = sparkline(write_table(tmp_path / "t.csv", loss=values))
    assert sorted(line) == ["▁"] * 31 + ["█"]
    assert abs(line.index("█") - 32 * step // 50_000) <= 1


def test_globs_choose_series_and_a_name_matches_itself(tmp_path):
    run = write_run(tmp_path, [dict.fromkeys(["a/x/loss", "b10", "b2", "top[1]", "other"], 1)])
    shown = call_json("show", run, "-m", "*loss", "-m", "b*", "-m", "top[1]")
    assert [series["name"] for series in shown["series"]] == ["a/x/loss", "b2", "b10", "top[1]"]


def test_show_agrees_with_tensorboards_reader_and_reads_a_cut_file(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(tmp_path)) as writer:
        for step in range(300):
            writer.add_scalar("loss", math.cos(step), step)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-5])
    points = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    least = min(points, key=lambda point: point.value)

    result = call("show", tmp_path, "--json")
    (series,) = strict_json(result.stdout)["series"]
    assert series["count"] == len(points) == 299
    assert series["min"] == {"step": least.step, "value": least.value}
    assert path.name in result.stderr


def test_ls_tells_the_statuses_apart(tmp_path):
    write_run(tmp_path / "finished", [{"loss": 1.0}] * 3)
    with pytest.raises(ZeroDivisionError), steptally.Run(tmp_path / "failed") as run:
        run.log("loss", 1 / 0)
    for name, end in [("killed", "os.kill(os.getpid(), 9)"), ("exited", "")]:
        code = (
            f"import os, steptally; r = steptally.Run({name!r}); r.log('a', 1); r.commit(7); {end}"
        )
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path)
    write_table(tmp_path / "deep/er/metrics.csv", loss=[1, 2])
    with steptally.Run(tmp_path / "running"):
        listed = call_json("ls", cwd=tmp_path)
    assert [(run["path"], run["status"], run["step"]) for run in listed] == [
        ("deep/er", None, 1),
        ("exited", "exited", 7),
        ("failed", "failed", None),
        ("finished", "finished", 2),
        ("killed", "killed", 7),
        ("running", "running", None),
    ]


def test_ls_sorts_by_a_metric_with_runs_that_lack_it_last(tmp_path):
    for name, accuracy in [("r1", 0.5), ("r2", 0.9), ("r10", 0.7)]:
        write_run(tmp_path / name, [{"val/acc": accuracy}, {"loss": 2.0}])
    write_run(tmp_path / "r0", [{"loss": 1.0}])

    def order(*words):
        return [run["path"] for run in call_json("ls", *words, cwd=tmp_path)]

    assert order() == ["r0", "r1", "r2", "r10"]
    assert order("--sort", "val/acc") == ["r1", "r10", "r2", "r0"]
    assert order("--sort", "*acc", "-r") == ["r2", "r10", "r1", "r0"]
    assert order("--sort", "step", "-r") == ["r1", "r2", "r10", "r0"]
    lines = call("ls", "-m", "val/*", "-m", "*", cwd=tmp_path).stdout.splitlines()
    assert lines[0].split() == ["run", "status", "step", "updated", "val/acc", "loss", "format"]
    assert lines[1].split()[-4:-2] == ["-", "1"]
    assert lines[2].split()[-4:-2] == ["0.5", "2"]


def test_ls_survives_a_broken_run_and_a_loop_of_links(tmp_path):
    write_run(tmp_path / "good", [{"loss": 1.0}])
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/run.tally").write_bytes(bytes(100))
    os.symlink(tmp_path, tmp_path / "loop")
    os.symlink("good", tmp_path / "latest")
    result = call("ls", cwd=tmp_path)
    assert [line.split()[:2] for line in result.stdout.splitlines()[1:]] == [
        ["bad", "unreadable"],
        ["good", "finished"],
        ["latest", "finished"],
    ]
    assert "bad/run.tally" in result.stderr


def test_tail_prints_the_last_rows_that_have_a_chosen_series(tmp_path):
    table = write_table(
        tmp_path / "t.csv", a=range(100, 130), b=[n / 2 if n % 10 == 0 else None for n in range(30)]
    )
    assert len(call("tail", table).stdout.splitlines()) == 1 + 10
    lines = call("tail", table, "-n", 2, "-m", "b").stdout.splitlines()
    assert [line.split() for line in lines] == [["step", "b"], ["10", "5"], ["20", "10"]]
    row = call_json("tail", table, "-n", 1)
    assert row == {"step": 29, "epoch": None, "wall_time": None, "values": {"a": 129}}


def test_tail_follows_a_live_run_until_it_ends(tmp_path):
    with steptally.Run(tmp_path) as run:
        run.log("loss", 0.5)
        run.commit()
        process = start("tail", "-f", tmp_path)
        assert process.stdout.readline().split()[-1] == "loss"
        assert process.stdout.readline().split()[-1] == "0.5"
        run.log("loss", 0.25)
        run.commit()
        assert process.stdout.readline().split()[-1] == "0.25"
        run.log_dict({"loss": 0.125, "new": 7})
    output, errors = process.communicate()
    assert [line.split()[-2:] for line in output.splitlines()] == [["loss", "new"], ["0.125", "7"]]
    assert (process.returncode, errors) == (0, "steptally: the run has ended: finished\n")


def test_tail_follows_a_table_that_another_tool_appends_to(tmp_path):
    table = write_table(tmp_path / "t.csv", loss=[1.5])
    with start("tail", "-f", "--json", table) as process:
        assert strict_json(process.stdout.readline())["values"] == {"loss": 1.5}
        with table.open("a") as file:
            file.write("1,2.5\n")
        assert strict_json(process.stdout.readline())["values"] == {"loss": 2.5}
        process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_tail_shows_the_rows_that_rollbacks_hid(tmp_path):
    with steptally.Run(tmp_path) as run:
        assert "has no superseded rows" in call("tail", tmp_path, "--superseded").stderr
        for step, losses in (0, [4, 3, 50, 90]), (2, [2, 70]), (3, [1]):
            run.rewind(step)
            for loss in losses:
                run.log("loss", loss)
                run.commit()

    def rows(*options):
        lines = call("tail", tmp_path, "--json", *options).stdout.splitlines()
        return [(row["step"], row["values"]["loss"]) for row in map(strict_json, lines)]

    assert rows() == [(0, 4), (1, 3), (2, 2), (3, 1)]
    assert rows("--superseded") == [(2, 50), (3, 90), (3, 70)]
    assert rows("--superseded", "-n", "1") == [(3, 70)]
    assert "not both" in refusal("tail", tmp_path, "--superseded", "-f")


def test_show_lists_the_latest_hundred_events_and_counts_all(tmp_path):
    with steptally.Run(tmp_path, config={"round": 0}) as run:
        for number in range(1, 251):
            run.update_config({"round": number})
            run.log("loss", 1.0)
            run.commit()
    shown = call_json("show", tmp_path)
    assert shown["event_count"] == 250
    assert [event["step"] for event in shown["events"]] == [*range(150, 250)]
