"""The server follows runs of every format as they are written, rolled back and replaced."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import steptally
from support.program import write_run, write_table
from support.server import eventually, serving


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def server(root):
    with serving(root) as served:
        yield served


def log_steps(run, values, name="loss"):
    for value in values:
        run.log(name, value)
        run.commit()
    run.flush()


def expect(server, run, values, name="loss"):
    eventually(lambda: server.points(run, name), list(enumerate(values)))


def test_a_run_log_is_followed_through_rollbacks(server, root):
    with steptally.Run(root / "a" / "log") as run:
        log_steps(run, [5, 4, 3])
        expect(server, "a/log", [5, 4, 3])
        before = server.ask("runs")
        log_steps(run, [2])
        state = run.state_dict()
        log_steps(run, [7], "new")
        run.update_config({"lr": 1})
        run.flush()
        eventually(lambda: server.ask("runs")["settings_version"] > before["settings_version"])
        after = server.ask("runs", since=before["version"])
        assert [(each["name"], each["status"]) for each in after["runs"]] == [("a/log", "running")]
        assert after["names_version"] > before["names_version"]
        assert server.points("a/log", "new") == [(4, 7)]
        run.rewind(1)
        log_steps(run, [9])
        expect(server, "a/log", [5, 9])
        assert server.points("a/log", "new") == []
        run.load_state_dict(state)
    expect(server, "a/log", [5, 4, 3, 2])
    eventually(lambda: server.runs()["a/log"]["status"], "finished")


def test_a_killed_writer_is_noticed(server, root):
    script = "import steptally, sys; run = steptally.Run(sys.argv[1]); run.flush(); input()"
    with subprocess.Popen([sys.executable, "-c", script, root / "k"], stdin=subprocess.PIPE) as job:
        eventually(lambda: server.runs().get("k", {}).get("status"), "running")
        job.kill()
    eventually(lambda: server.runs()["k"]["status"], "killed")


def test_event_files_are_followed_through_a_restart(server, root):
    from tensorboardX import SummaryWriter

    def write(suffix, points, **options):
        with SummaryWriter(str(root / "events"), filename_suffix=suffix, **options) as writer:
            for step, value in points:
                writer.add_scalar("loss", value, step)

    write(".a", enumerate([5, 4, 30, 40]))
    expect(server, "events", [5, 4, 30, 40])
    write(".b", [(2, 3)], purge_step=2)
    expect(server, "events", [5, 4, 3])
    assert [line["y"] for line in server.curve("events", "loss", superseded=1)["superseded"]] == [
        [30, 40]
    ]
    shutil.copytree(root / "events", root / ".copy").rename(root / "copy")
    expect(server, "copy", [5, 4, 3])


def test_tables_and_mlflow_runs_are_followed_and_may_be_rewritten(server, root):
    store = root / "mlflow"
    for folder in (root / "csv", root / "jsonl", store / "metrics", store / "params"):
        folder.mkdir(parents=True)
    files = {
        "csv": (root / "csv" / "metrics.csv", "step,loss\n", "{0},{1}\n"),
        "jsonl": (root / "jsonl" / "metrics.jsonl", "", '{{"step": {0}, "loss": {1}}}\n'),
        "mlflow": (store / "metrics" / "loss", "", "170000000000{0} {1} {0}\n"),
    }

    def write(values, mode, start=0):
        for path, header, line in files.values():
            with path.open(mode) as file:
                file.write(header * (mode == "w"))
                file.writelines(line.format(*point) for point in enumerate(values, start))

    for values, mode, start, whole in [
        ([5, 4], "w", 0, [5, 4]),
        ([3], "a", 2, [5, 4, 3]),
        ([7], "w", 0, [7]),
    ]:
        write(values, mode, start)
        for name in files:
            expect(server, name, whole)
    write_table(files["csv"][0], loss=[1, 2, 3])
    (store / ".lr").write_text("0.1")
    (store / ".lr").rename(store / "params" / "lr")
    expect(server, "csv", [1, 2, 3])
    run = server.runs()["mlflow"]["id"]
    eventually(lambda: server.ask("run", run=run)["config"], [{"key": "lr", "value": "0.1"}])


def test_a_run_may_be_replaced_removed_and_mended(server, root):
    write_run(root / "r", [{"loss": 1}])
    expect(server, "r", [1])
    other = write_run(root / ".other", [{"loss": 2}, {"loss": 3}])
    (root / "r" / "run.tally").write_bytes((other / "run.tally").read_bytes())
    expect(server, "r", [2, 3])
    run = server.runs()["r"]
    shutil.rmtree(root / "r")
    eventually(lambda: server.ask("runs", since=run["version"])["gone"], [run["id"]])
    assert "r" not in server.runs()
    (root / "r").mkdir()
    (root / "r" / "run.tally").write_bytes(b"\0garbage" * 100)
    eventually(lambda: "not a steptally run log" in str(server.runs().get("r")))
    shutil.copy(other / "run.tally", root / "r")
    expect(server, "r", [2, 3])
    assert server.runs()["r"]["error"] is None


def test_a_long_run_that_fails_late_is_left_alone_until_it_changes(tmp_path):
    rows = 2_000_000  # For more than one turn.
    (tmp_path / "metrics.csv").write_bytes(b"step,loss\n" + b"0,1\n" * rows + b"0.5,1\n")
    with serving(tmp_path) as server:
        before = server.ask("runs")
        assert "is not a whole number" in before["runs"][0]["error"]
        bytes_before = server.bytes_read()
        time.sleep(3.5)  # Past the pause after a turn that fails.
        assert server.bytes_read() - bytes_before < rows
        assert server.ask("runs") == before
        write_table(tmp_path / "metrics.csv", loss=[7])
        expect(server, tmp_path.name, [7])


def test_a_download_has_no_gap_when_its_run_grows_meanwhile(tmp_path):
    board, parts = steptally._core._Board(str(tmp_path)), []

    def wait_for(rows):
        eventually(
            lambda: [r["rows"] for r in json.loads(board.answer("runs", []))["runs"]], [rows]
        )

    def send(part):
        parts.append(part)
        if len(parts) == 1:
            log_steps(run, range(3, 40_000))  # Fills the first segment, and starts another.
            wait_for(40_000)

    with steptally.Run(tmp_path / "log") as run:
        log_steps(run, range(3))
        wait_for(3)
        board.csv([("name", "loss")], send)
    assert [int(line.split(b",")[1]) for line in b"".join(parts).splitlines()[1:]] == [0, 1, 2]


def test_only_new_bytes_are_read_and_no_file_stays_open(tmp_path):
    rows = [{"loss": step / 7} for step in range(20_000)]
    write_run(tmp_path / "0", rows[:10], sinks="tensorboard")
    for copy in range(1, 300):
        shutil.copytree(tmp_path / "0", tmp_path / str(copy))
        if copy % 2:
            (tmp_path / str(copy) / "run.tally").unlink()
    table = write_table(tmp_path / "table" / "metrics.csv", loss=[row["loss"] for row in rows])
    write_run(tmp_path / "log", rows, sinks="tensorboard")
    (events,) = (tmp_path / "log").glob("*tfevents*")
    (tmp_path / "events").mkdir()
    os.link(events, tmp_path / "events" / events.name)
    with serving(tmp_path) as server:
        assert len(server.runs()) == 303
        before = server.bytes_read()
        with steptally.Run(tmp_path / "log", sinks="tensorboard") as run, table.open("a") as file:
            log_steps(run, [1])
            file.write("20000,1\n")
        eventually(
            lambda: [server.runs()[n]["step"] for n in ("log", "table", "events")], [2e4] * 3
        )
        assert server.bytes_read() - before < 10_000
        assert server.descriptors() < 30
