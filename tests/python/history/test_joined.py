"""Several files as one run: a run's parts, other writers' event files, and DVCLive's tables."""

import json
import os
import random
import resource
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from tensorboardX import SummaryWriter

import steptally
from support.program import call, call_json, refusal, start
from support.reading import notes, points, read_with_warnings, series_in, spelled
from support.server import eventually, serving

DVCLIVE = Path(__file__).parents[2] / "golden" / "dvclive"


def write(run, pairs, name="loss", **options):
    for step, value in pairs:
        run.log(name, value, reduce="last")
        run.commit(step, **options)
    run.flush()


def write_log(folder, pairs, name="loss", **options):
    with steptally.Run(folder, **options) as run:
        write(run, pairs, name)
    return folder


def write_events(folder, suffix="", **series):
    with SummaryWriter(str(folder), filename_suffix=suffix) as writer:
        for name, pairs in series.items():
            for step, value in pairs:
                writer.add_scalar(name, value, step)


def listed(folder):
    (line,) = call_json("ls", folder, "-m", "*")
    return line["status"], line["step"], line["metrics"]


def problems(folder, status=0):
    run = call_json("check", folder, status=status)
    return [(each["kind"], each["step"]) for each in run["problems"]]


# ---- Parts ----


def test_the_parts_are_one_run_that_stands_where_the_main_log_does(tmp_path):
    folder = tmp_path / "run"
    with steptally.Run(folder, config={"lr": 0.1, "data": {"split": "train"}}) as run:
        write(run, [(0, 3.0), (1, 2.0), (2, 1.0)])
        config = {"beams": 4, "data": {"split": "test", "size": 9}}
        with steptally.Run(folder, part="eval", config=config) as part:
            write(part, [(1, 0.5), (70, 0.75)], "acc")
        assert listed(tmp_path) == ("running", 2, {"acc": 0.75, "loss": 1.0})
    history = steptally.read(folder)
    assert (history.run_id, history.status, history.format) == (run.id, "finished", "runlog")
    assert history.config == {"lr": 0.1, "data": {"split": "train", "size": 9}, "beams": 4}
    frame = history.to_pandas().fillna(0)
    assert frame[["step", "loss", "acc"]].values.tolist() == [
        [0, 3, 0],
        [1, 2, 0.5],
        [2, 1, 0],
        [70, 0, 0.75],
    ]
    assert call_json("show", folder)["step"] == 2
    assert steptally.read_all(tmp_path).to_pandas()["step"].tolist() == [2]
    assert [line["step"] for line in call_json("ls", tmp_path)] == [2]
    assert steptally.read(folder / "run.tally").names == ["loss"]
    assert steptally.read(folder / "run.eval.tally").names == ["acc"]


def test_parts_alone_are_a_run(tmp_path):
    write_log(tmp_path, [(4, 1.0)], part="a")
    write_log(tmp_path, [(2, 2.0)], part="b")
    for _ in ("before the main run has started", "without its log"):
        assert series_in(tmp_path) == {"loss": [(2, 2.0), (4, 1.0)]}
        assert listed(tmp_path) == ("finished", 4, {"loss": 1.0})
        assert problems(tmp_path) == []
        (tmp_path / "run.tally").unlink(missing_ok=True)


@pytest.mark.parametrize("seed", range(4))
def test_logs_that_share_names_and_rewind_are_merged_by_step(tmp_path, seed):
    chance = random.Random(seed)
    live, hidden = [], 0
    for part in (None, "a", "b"):
        own, step = [], 0
        with steptally.Run(tmp_path, part=part) as run:
            for _ in range(chance.choice([30, 1500])):
                step += chance.randrange(1, 4)
                own.append((chance.choices("xyz", [30, 10, 0.2])[0], step, chance.random()))
                run.log(own[-1][0], own[-1][2])
                run.commit(step)
                if chance.random() < 0.02:
                    run.rewind(step := max(step - chance.randrange(20), 0))
                    hidden += sum(point[1] >= step for point in own)
                    own = [point for point in own if point[1] < step]
        live += own
    expected = {}
    for name, step, value in sorted(live, key=lambda point: point[1]):
        expected.setdefault(name, []).append((step, value))
    assert series_in(tmp_path) == expected
    assert listed(tmp_path)[2] == {name: pairs[-1][1] for name, pairs in expected.items()}
    whole = steptally.read(tmp_path, superseded=True)
    assert sum(sum(whole[name].superseded) for name in whole) == hidden
    for name, pairs in expected.items():
        marked = zip(whole[name].steps, whole[name].values, whole[name].superseded)
        assert [(step, value) for step, value, is_hidden in marked if not is_hidden] == pairs


def test_a_parts_events_and_attachments_are_read_exported_and_imported(tmp_path):
    folder = tmp_path / "run"
    for part, step in [(None, 1), ("eval", 0)]:
        with steptally.Run(folder, part=part) as run:
            run.log_text("sample", f"by {part}")
            write(run, [(step, 1.0), (5, 9.0)])
            run.rewind(5)
    rewinds = [each for each in steptally.read(folder).events if each["kind"] == "rewind"]
    assert sorted(each["message"].startswith('part "eval": ') for each in rewinds) == [False, True]
    call("export", folder, "--format", "tensorboard", "-o", tmp_path / "exported")
    call("import", folder, tmp_path / "imported")
    for name in ("run", "exported", "imported"):
        history = steptally.read(tmp_path / name)
        assert points(history) == {"loss": spelled([(0, 1.0), (1, 1.0)])}
        assert [each["text"] for each in history.media["sample"]] == ["by eval", "by None"]
    part = folder / "run.eval.tally"
    for command in (("export", "--format", "csv"), ("report",)):
        assert "is what is being read" in refusal(*command, folder, "-o", part, "--force")
    assert 'the part "eval"' in refusal("import", tmp_path / "exported", folder, "--force")


def test_a_part_that_is_damaged_or_none_of_the_runs_is_only_a_note(tmp_path):
    folder = write_log(tmp_path / "run", [(0, 1.0)])
    write_log(folder, [(step, 0.5) for step in range(50)], "acc", part="hurt")
    data = bytearray((folder / "run.hurt.tally").read_bytes())
    data[len(data) // 2] ^= 1
    (folder / "run.hurt.tally").write_bytes(data)
    (folder / "run.junk.tally").write_bytes(b"no run log" * 20)
    (folder / "run.empty.tally").touch()
    (folder / "run.folder.tally").mkdir()
    shutil.copy(folder / "run.tally", folder / "run.backup.tally")
    shutil.copy(write_log(tmp_path / "other", [(0, 7.0)]) / "run.tally", folder / "run.old.tally")
    history, warned = read_with_warnings(folder)
    assert points(history)["loss"] == [(0, "1.0")]
    assert len(history["acc"]) == 49
    assert len(warned) == 2
    assert "run.hurt.tally is damaged" in warned[0]
    assert "run.junk.tally" in warned[1]
    assert "run.backup.tally is left out, being a copy" in notes(history)
    assert "run.old.tally is left out, being another run's" in notes(history)
    assert listed(folder) == ("finished", 0, {"acc": 0.5, "loss": 1.0})


def test_check_judges_each_log_by_itself_and_no_late_result_by_its_neighbours(tmp_path):
    chance = random.Random(0)
    falling = [(step, 1 + 50 / (step + 1) + chance.random() / 100) for step in range(600)]
    with steptally.Run(tmp_path) as run:
        write(run, falling[:400])
        write(run, falling[:2], advance=False)
        write(run, falling[400:])
    write_log(tmp_path, [(step, 90.0) for step in (300, 500)], part="eval")
    write_log(tmp_path, [(step, 0.1) for step in range(0, 600, 2)], part="other")
    assert problems(tmp_path) == []

    with pytest.raises(ZeroDivisionError), steptally.Run(tmp_path, part="third") as run:
        write(run, [(900, 1.0)])
        run.rewind(0)
        1 / 0  # noqa: B018
    assert problems(tmp_path) == []
    assert 'run.third.tally: this part\'s status is "failed"' in notes(steptally.read(tmp_path))

    with pytest.warns(steptally.Warning):
        write_log(tmp_path, [(599, float("nan"))], "bad", part="eval")
    with steptally.Run(tmp_path) as run:
        run.rewind(590)
    assert problems(tmp_path, status=1) == [("nonfinite", 599)]


def test_the_wait_for_a_part_is_no_stall(tmp_path):
    write_log(tmp_path, [(0, 1.0)])
    time.sleep(0.01)
    write_log(tmp_path, [(1, 1.0)], part="eval")
    assert call_json("check", tmp_path, "--stall", "0.001")["problems"] == []


def test_tail_takes_up_a_new_part_and_follows_it_past_the_main_runs_end(tmp_path):
    def next_row():
        row = json.loads(tail.stdout.readline())
        return row["step"], row["values"].get("loss"), row["values"].get("acc")

    run = steptally.Run(tmp_path)
    write(run, [(0, 3.0), (1, 2.0)])
    with start("tail", "-f", "--json", tmp_path) as tail:
        try:
            assert [next_row(), next_row()] == [(0, 3.0, None), (1, 2.0, None)]
            with steptally.Run(tmp_path, part="eval") as part:
                write(part, [(0, 0.5)], "acc")
                assert next_row() == (0, None, 0.5)
                write(run, [(2, 1.0)])
                run.close()
                assert next_row() == (2, 1.0, None)
                with pytest.raises(subprocess.TimeoutExpired):
                    tail.wait(0.6)
                write(part, [(2, 0.75)], "acc")
            assert next_row() == (2, None, 0.75)
            assert tail.wait(30) == 0
            assert not tail.stdout.read()
        finally:
            tail.kill()


def test_the_page_follows_what_appears_grows_rewinds_and_goes(tmp_path):
    folder = tmp_path / "run"

    def expect(name, pairs, run="run"):
        eventually(lambda: server.points(run, name), pairs)

    with steptally.Run(folder) as run:
        run.log_text("remark", "main")
        write(run, [(step, step / 7) for step in range(20_000)])
    write_events(tmp_path / "early", lr=[(0, 0.5)])
    shutil.copytree(DVCLIVE / "resumed", tmp_path / "dvclive")
    tables = tmp_path / "dvclive" / "plots" / "metrics"
    with serving(tmp_path) as server:
        before = server.bytes_read()
        with steptally.Run(folder, part="eval") as part:
            part.log_text("remark", "part")
            write(part, [(5, 0.25)], "acc")
            write_log(tmp_path / "early", [(0, 2.0)])
            (tables / "new.tsv").write_text("step\tnew\n6\t1.5\n")
            expect("acc", [(5, 0.25)])
            expect("loss", [(0, 2)], "early")
            expect("new", [(6, 1.5)], "dvclive")
            write(part, [(9, 0.5)], "acc")
            write_events(folder, lr=[(3, 0.5)])
            with (tables / "new.tsv").open("a") as table:
                table.write("7\t2.5\n")
            expect("acc", [(5, 0.25), (9, 0.5)])
            expect("lr", [(3, 0.5)])
            expect("new", [(6, 1.5), (7, 2.5)], "dvclive")
            assert server.bytes_read() - before < (folder / "run.tally").stat().st_size / 2
            shown = server.runs()["run"]
            assert (shown["status"], shown["step"]) == ("finished", 19_999)
            for index, text in enumerate(["main", "part"]):
                answer = server.ask("contents", run=shown["id"], name="remark", items=index)
                assert [item["text"] for item in answer["items"]] == [text]
            part.rewind(9)
            part.flush()
            expect("acc", [(5, 0.25)])
            assert server.curve("run", "acc", superseded=1)["superseded"][0]["y"] == [0.5]
        (folder / "run.eval.tally").unlink()
        (tables / "new.tsv").unlink()
        expect("acc", [])
        expect("new", [], "dvclive")
        assert server.points("early", "lr") == [(0, 0.5)]
        assert sorted(server.runs()) == ["dvclive", "early", "run"]


def test_the_page_reads_no_part_outside_its_folder(tmp_path):
    folder = write_log(tmp_path / "served" / "run", [(0, 1.0)])
    write_log(folder, [(0, 2.0)], "secret", part="eval")
    (folder / "run.eval.tally").rename(tmp_path / "outside")
    (folder / "run.eval.tally").symlink_to(tmp_path / "outside")
    assert "secret" in steptally.read(folder)
    with serving(tmp_path / "served") as server:
        assert (server.points("run", "loss"), server.points("run", "secret")) == ([(0, 1)], [])


# ---- Other writers' event files ----


def test_event_files_are_read_with_a_run_log_but_not_those_that_repeat_it(tmp_path):
    folder = tmp_path / "run"
    with steptally.Run(folder, sinks=["tensorboard"]) as run, SummaryWriter(str(folder)) as writer:
        for step in range(3):
            writer.add_scalar("lr", 0.5, step)
            writer.add_text("theirs", "hello", step)
            write(run, [(step, 0.1)])
        write(run, [(3, 7.0)], "undone")
    with steptally.Run(folder) as run:
        run.rewind(3)  # The sink's file still has that row.
    exported = tmp_path / "exported"
    call("export", folder / "run.tally", "--format", "tensorboard", "-o", exported)
    shutil.copytree(exported, folder, dirs_exist_ok=True)
    shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".sinks"))
    for each in (folder, tmp_path / "copy"):
        history = steptally.read(each)
        assert series_in(each) == {
            "loss": [(0, 0.1), (1, 0.1), (2, 0.1)],
            "lr": [(0, 0.5), (1, 0.5), (2, 0.5)],
        }
        assert [item["text"] for item in history.media["theirs"]] == ["hello"] * 3
        assert "left out" not in notes(history)
        assert listed(each) == ("finished", 2, {"loss": 0.1, "lr": 0.5})


def test_a_name_that_the_run_log_has_is_not_doubled_by_event_files(tmp_path):
    both, switched, imported = (tmp_path / name for name in ("both", "switched", "imported"))
    with steptally.Run(both) as run:
        write_events(both, loss=[(0, 9.0), (1, 9.0), (2, 9.0)])
        write(run, [(1, 0.1)])
    assert series_in(both) == {"loss": [(1, 0.1)]}
    assert "left out 3 items of the event files" in notes(steptally.read(both))
    assert listed(both)[2] == {"loss": 0.1}

    write_events(switched, loss=[(0, 4.0), (1, 3.0), (2, 9.0), (3, 9.0)])
    write_log(switched, [(2, 2.0)])
    assert series_in(switched) == {"loss": [(0, 4.0), (1, 3.0), (2, 2.0)]}

    with SummaryWriter(str(imported)) as writer:
        writer.add_scalar("loss", 1.0, 0)
        writer.add_text("remark", "once", 0)
    call("import", imported, imported)
    assert series_in(imported) == {"loss": [(0, 1.0)]}
    assert len(steptally.read(imported).media["remark"]) == 1


def test_another_writers_restart_supersedes_only_its_own_points(tmp_path):
    write_log(tmp_path, [(0, 1.0), (1, 2.0)])
    write_events(tmp_path, ".a", lr=[(0, 1.0), (1, 9.0)])
    with SummaryWriter(str(tmp_path), filename_suffix=".b", purge_step=1) as writer:
        writer.add_scalar("lr", 0.5, 1)
    assert series_in(tmp_path) == {"loss": [(0, 1.0), (1, 2.0)], "lr": [(0, 1.0), (1, 0.5)]}


# ---- DVCLive ----


@pytest.mark.parametrize("name", ["resumed", "awkward"])
def test_dvclive_reads_as_its_own_reader_does(name):
    tables = json.loads((DVCLIVE / "expected.json").read_text())[name]
    history, warned = read_with_warnings(DVCLIVE / name)
    assert points(history) == {
        metric: spelled((int(line["step"]), float(line[Path(metric).name])) for line in lines)
        for metric, lines in tables.items()
        if metric not in ("epoch", "phase")
    }
    assert history.format == "dvclive"
    if name == "resumed":
        assert list(history["train/loss"].epochs) == [int(x["epoch"]) for x in tables["epoch"]]
        assert history.config == {"lr": 0.001, "model": {"layers": 3, "kind": "mlp"}, "bias": True}
        assert len(call("tail", DVCLIVE / name, "--json").stdout.splitlines()) == 6
        assert [event["kind"] for event in history.events] == ["info"]  # Where the config is from.
    else:
        times = [int(line["timestamp"]) / 1000 for line in tables["timed"]]
        assert list(history["timed"].wall_times) == times
        assert len(warned) == 1
        assert '"warm up"' in warned[0]


def test_a_dvclive_table_finds_its_metric_wherever_the_column_stands(tmp_path):
    tables = tmp_path / "plots" / "metrics"
    tables.mkdir(parents=True)
    for name, text in {
        "first": "first\tstep\n0.5\t7\n",
        "timed": "timed\ttimestamp\tstep\n0.5\t1700000000000\t7\n",
        "renamed": "loss\tstep\n0.5\t7\n",
        "wide": "step\twide\tsmoothed\n7\t0.5\t0.75\n8\t\t0.25\n",
    }.items():
        (tables / f"{name}.tsv").write_text(text)
    history, (warning,) = read_with_warnings(tmp_path)
    assert points(history) == {path.stem: [(7, "0.5")] for path in tables.iterdir()}
    assert 'left out the column "smoothed"' in warning


def test_a_dvclive_folder_is_one_line_and_a_folder_of_pictures_is_none(tmp_path):
    shutil.copytree(DVCLIVE / "resumed", tmp_path / "project" / "dvclive")
    pictures = tmp_path / "project" / "plots" / "metrics"
    pictures.mkdir(parents=True)
    (pictures / "loss.png").touch()
    (pictures / "circle").symlink_to(".")
    assert listed(tmp_path) == (None, 5, {"eval/loss": 1e-7, "train/loss": 1 / 6})


def write_tables(folder, count, steps):
    tables = folder / "plots" / "metrics"
    tables.mkdir(parents=True)
    for number in range(count):
        lines = "".join(f"{step}\t{step * number}\n" for step in range(steps))
        (tables / f"m{number}.tsv").write_text(f"step\tm{number}\n{lines}")
    return tables


def test_many_tables_need_few_descriptors_and_a_bad_one_spoils_no_other(tmp_path):
    tables = write_tables(tmp_path, 150, 600)
    (tables / "empty.tsv").touch()
    (tables / "bad.tsv").write_text("step\tbad\n0\t1\n0.5\t2\n")
    exported = call(
        *("export", tmp_path, "--format", "jsonl"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    rows = [json.loads(line) for line in exported.stdout.splitlines()]
    assert [[row[f"m{number}"] for number in range(150)] for row in rows] == [
        [step * number for number in range(150)] for step in range(600)
    ]
    assert "bad.tsv, line 3" in exported.stderr
    assert "empty.tsv" in exported.stderr


def test_too_many_tables_are_refused(tmp_path):
    first = write_tables(tmp_path, 1, 1) / "m0.tsv"
    for number in range(10_000):
        os.link(first, first.with_name(f"{number}.tsv"))
    assert "more than 10000 files" in refusal("show", tmp_path)
