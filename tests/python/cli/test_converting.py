"""export, import and sync."""

import csv
import io

import pytest

import steptally
from support.program import (
    AWKWARD_NAMES,
    call,
    call_json,
    on_terminal,
    refusal,
    strict_json,
    write_run,
    write_table,
)

# Values that float32 holds, since event files have no other.
ROWS = [
    {"step": 10 * n, "loss": n / 8, **({"val/acc": n / 64} if n % 4 else {})} for n in range(50)
]


def test_the_exported_csv_is_the_sinks(tmp_path):
    run = write_run(tmp_path, ROWS, sinks=["csv"])
    exported = call("export", run, "--format", "csv").stdout
    assert exported.startswith("step,epoch,wall_time,loss,val/acc\n")
    with open(run / "metrics.csv", newline="") as written:
        assert list(csv.DictReader(io.StringIO(exported))) == list(csv.DictReader(written))


@pytest.mark.parametrize(
    ("kind", "name"), [("csv", "out.csv"), ("jsonl", "out.jsonl"), ("tensorboard", "out")]
)
def test_export_and_import_keep_names_steps_and_values(tmp_path, kind, name):
    names = [*AWKWARD_NAMES, "=1+1", "a,b;c"]
    rows = [*ROWS, {"step": 2**40, **dict.fromkeys(names, -0.5)}]
    run = write_run(tmp_path / "run", rows)
    call("export", run, "--format", kind, "-o", tmp_path / name)
    assert "9 series" in call("import", tmp_path / name, tmp_path / "back").stdout
    history = steptally.read(tmp_path / "back")
    assert set(history.names) == {"loss", "val/acc", *names}
    for series in history.names:
        expected = [(row["step"], row[series]) for row in rows if series in row]
        assert list(zip(history[series].steps, history[series].values)) == expected
    call("compare", "--exact", run, tmp_path / "back")


@pytest.mark.parametrize("name", ["out.jsonl", "out.ndjson", "OUT.JSONL"])
def test_the_format_follows_the_outputs_name(tmp_path, name):
    call("export", write_run(tmp_path, ROWS), "-o", tmp_path / name)
    assert strict_json((tmp_path / name).read_text().splitlines()[1])["loss"] == 0.125


@pytest.mark.parametrize("name", ["out.parquet", "out.json", "out.tsv"])
def test_csv_goes_under_another_formats_name_only_on_request(tmp_path, name):
    run = write_run(tmp_path, ROWS)
    assert "--format" in refusal("export", run, "-o", tmp_path / name)
    call("export", run, "-o", tmp_path / name, "--format", "csv")
    assert (tmp_path / name).read_text().startswith("step,epoch")


def test_binary_and_pages_are_kept_off_a_terminal(tmp_path):
    run = write_run(tmp_path, ROWS)
    for words in (["export", run, "--format", "tensorboard"], ["report", run]):
        assert " -o " in on_terminal(*words, status=2, errors_too=True)


def test_what_an_import_leaves_out_is_told(tmp_path):
    table = write_table(tmp_path / "t.csv", loss=[1, 2], remark=["good", "better"])
    assert "remark" in call("import", table, tmp_path / "run").stderr


def test_a_live_run_is_neither_replaced_nor_synced(tmp_path):
    table = write_table(tmp_path / "t.csv", other=[1])
    with steptally.Run(tmp_path / "live") as run:
        run.log("loss", 1.0)
        assert "is live" in refusal("import", table, tmp_path / "live", "--force")
        assert "is live" in refusal("sync", tmp_path / "live", "--to", "csv")
        assert "is live" in refusal("sync", tmp_path / "live", "--forget", "csv")
    assert list(steptally.read(tmp_path / "live").names) == ["loss"]


def test_sync_of_another_tools_log_points_to_import(tmp_path):
    write_table(tmp_path / "metrics.csv", loss=[1])
    assert "steptally import" in refusal("sync", tmp_path, "--to", "tensorboard")


def test_sync_adds_a_sink_that_tensorboard_reads(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = write_run(tmp_path, ROWS)
    assert "has no sinks" in call("sync", run).stderr
    assert "tensorbord" in refusal("sync", run, "--to", "tensorbord")
    added = call("sync", run, "--to", "tensorboard").stdout
    assert added == "tensorboard is up to date: sent 50 rows\n"
    assert call("sync", run / "run.tally").stdout == "tensorboard is up to date\n"
    points = EventAccumulator(str(run)).Reload().Scalars("loss")
    assert [(p.step, p.value) for p in points] == [(row["step"], row["loss"]) for row in ROWS]


def test_check_finds_a_sink_that_is_behind_and_sync_catches_it_up(tmp_path):
    write_run(tmp_path, ROWS[:30], sinks=["jsonl"])
    run = write_run(tmp_path, ROWS[30:])
    (found,) = call_json("check", run, status=1)["problems"]
    assert found["message"] == f"jsonl is 20 rows behind; run steptally sync {run}"
    assert "sent 20 rows" in call("sync", run).stdout
    call("check", run)
    call("compare", "--exact", run, run / "metrics.jsonl")


def test_sync_sends_a_job_that_had_no_network_to_mlflow(tmp_path, mlflow_server, mlflow_experiment):
    run = write_run(tmp_path, ROWS, config={"lr": 0.1})
    assert "sent 50 rows" in call("sync", run, "--to", f"mlflow:{mlflow_server.uri}").stdout
    assert "sent" not in call("sync", run).stdout
    stored = mlflow_server.only_run(mlflow_experiment)
    assert (stored.info.status, stored.data.params) == ("FINISHED", {"lr": "0.1"})
    assert mlflow_server.history(stored, "loss") == [(row["step"], row["loss"]) for row in ROWS]


def test_a_forgotten_sink_is_neither_checked_nor_synced(tmp_path):
    write_run(tmp_path, ROWS[:30], sinks=["csv", "jsonl"])
    run = write_run(tmp_path, ROWS[30:], sinks=["csv"])
    assert "it has csv, jsonl" in refusal("sync", run, "--forget", "json")
    assert call("sync", run, "--forget", "jsonl").stdout == "jsonl is forgotten\n"
    call("check", run)
    assert call("sync", run).stdout == "csv is up to date\n"
    assert len((run / "metrics.jsonl").read_text().splitlines()) == 30
    call("sync", run, "--to", "jsonl")
    call("compare", "--exact", run, run / "metrics.jsonl")


def test_an_import_over_a_run_says_how_to_renew_its_sinks(tmp_path):
    run = write_run(tmp_path / "run", ROWS, sinks=["csv", "jsonl"])
    table = write_table(tmp_path / "t.csv", other=[1])
    told = call("import", table, run, "--force").stderr
    assert f"steptally sync {run} --to csv --to jsonl" in told
    call("sync", run, "--to", "csv", "--to", "jsonl")
    call("compare", "--exact", table, run / "metrics.csv")


@pytest.mark.parametrize("address", ["127.0.0.1:1", "localhost:1/", "me:secret@[::1]:1"])
def test_an_mlflow_address_without_a_scheme_is_refused(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    told = refusal("sync", write_run(tmp_path / "a", ROWS), "--to", f"mlflow:{address}")
    assert "put http://" in told
    assert "secret" not in told
    with pytest.raises(ValueError, match="put http://"):
        steptally.Run("b", sinks=[f"mlflow:{address}"])
