import math
import pickle

import numpy as np
import pandas
import pyarrow as pa
import pytest

import steptally
from support.program import write_run, write_table


@pytest.mark.filterwarnings("ignore:.*was NaN")
def test_the_table_has_a_line_a_run_and_a_damaged_run_spoils_nothing(tmp_path):
    rows = [{"loss": 3.0}, {"loss": math.nan}, {"loss": 1.0}, {"loss": 2.0}]
    write_run(tmp_path / "run10", rows, config={"opt": {"lr": 0.1}, "tags": ["a"]})
    write_table(tmp_path / "run2/deep/metrics.csv", loss=[5, 4], acc=[0.5, None])
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/run.tally").write_bytes(bytes(range(256)))
    runs = steptally.read_all(tmp_path)
    with pytest.warns(steptally.Warning, match="bad/run.tally"):
        frame = runs.to_pandas()
    expected = {
        "run": ["bad", "run2/deep", "run10"],
        "status": ["unreadable", None, "finished"],
        "step": [None, 1, 3],
        "config/opt/lr": [None, None, 0.1],
        "config/tags": [None, None, ["a"]],
        **{f"{best}acc": [None, 0.5, None] for best in ("", "min:", "max:")},
        "loss": [None, 4, 2.0],
        "min:loss": [None, 4, 1.0],
        "max:loss": [None, 5, 3.0],
    }
    pandas.testing.assert_frame_equal(frame, pandas.DataFrame(expected))
    with pytest.warns(steptally.Warning, match="bad/run.tally"):
        histories = {history.path: len(history["loss"]) for history in runs}
    assert histories == {str(tmp_path / "run2/deep"): 2, str(tmp_path / "run10"): 4}
    assert (len(runs), runs.names, runs["run10"].status) == (3, expected["run"], "finished")


def test_no_series_is_lost_to_a_column_of_its_name(tmp_path):
    row = {"status": 1, "config/lr": 2, "x": 2**62 + 1, "min:x": 4}
    write_run(tmp_path, [row], config={"lr": 0.1})
    (line,) = steptally.read_all(tmp_path).to_pandas().to_dict("records")
    expected = {"run": ".", "status": "finished", "config/lr": 0.1, "x": 2**62 + 1, "min:x": 4}
    assert line.items() >= {**expected, "logged/status": 1, "logged/config/lr": 2}.items()


def test_an_empty_folder_has_no_runs_and_a_missing_one_is_an_error(tmp_path):
    runs = steptally.read_all(tmp_path)
    assert (list(runs), list(runs.to_pandas())) == ([], ["run", "status", "step"])
    with pytest.raises(steptally.Error, match="missing"):
        steptally.read_all(tmp_path / "missing")


def rolled_back_run_log(path):
    with steptally.Run(path) as run:
        for value in [5, 4, 30, 40, 3, 2]:
            if value == 3:
                run.rewind(2)
            run.log("loss", value)
            run.commit()


def restarted_event_files(path):
    from torch.utils.tensorboard import SummaryWriter

    for restart, values in [(None, [5, 4, 30, 40]), (2, [3, 2])]:
        with SummaryWriter(path, purge_step=restart, filename_suffix=str(restart)) as writer:
            for step, value in enumerate(values, restart or 0):
                writer.add_scalar("loss", value, step)
        next(path.glob(f"*{restart}")).rename(path / f"events.out.tfevents.{restart or 0}.x")


@pytest.mark.parametrize("write", [rolled_back_run_log, restarted_event_files])
def test_superseded_points_are_given_on_request_and_marked(tmp_path, write):
    write(tmp_path)
    plain = steptally.read(tmp_path)
    assert (plain["loss"].values, plain["loss"].superseded.tolist()) == ([5, 4, 3, 2], [False] * 4)
    assert "superseded" not in [*plain.to_pandas(), *pa.table(plain).column_names]

    flags = [False, False, True, True, False, False]
    history = steptally.read(tmp_path, superseded=True)
    for whole in history, pickle.loads(pickle.dumps(history)):
        loss = pickle.loads(pickle.dumps(whole["loss"]))
        assert (loss.steps, loss.superseded.tolist()) == ([0, 1, 2, 3, 2, 3], flags)
        assert list(np.asarray(loss.values)[np.asarray(loss.superseded)]) == [30, 40]
        assert list(whole.to_pandas().query("superseded")["loss"]) == [30, 40]
        assert pa.table(whole)["superseded"].to_pylist() == flags


def test_superseded_histograms_and_media_are_given_on_request_and_marked(tmp_path):
    with steptally.Run(tmp_path) as run:
        for value in [5, 30, 4]:
            if value == 4:
                run.rewind(1)
            run.log("weights", value, reduce="histogram")
            run.log_text("sample", str(value))
            run.commit()
    plain, whole = steptally.read(tmp_path), steptally.read(tmp_path, superseded=True)
    assert [each["sum"] for each in plain.histograms["weights"]] == [5, 4]
    assert "superseded" not in {**plain.histograms["weights"][0], **plain.media["sample"][0]}
    assert [
        (
            histogram["step"],
            histogram["sum"],
            histogram["superseded"],
            text["text"],
            text["superseded"],
        )
        for histogram, text in zip(whole.histograms["weights"], whole.media["sample"])
    ] == [(0, 5, False, "5", False), (1, 30, True, "30", True), (1, 4, False, "4", False)]
