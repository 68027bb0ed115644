"""A run's folder, id and config, and taking the next free folder."""

import copy
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import steptally
from support.thread_ranks import run_on_threads


def test_a_run_knows_its_folder_after_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with steptally.Run("runs/a/") as run:
        monkeypatch.chdir("runs")
    assert run.dir == str(tmp_path / "runs" / "a")
    assert (tmp_path / "runs/a/run.tally").read_bytes()[16:48].decode() == run.id
    with steptally.Run() as bare:
        assert (bare.dir, len(bare.id), bare.config) == (None, 32, {})


def test_a_reopened_run_has_its_id_and_all_of_its_config(tmp_path):
    with steptally.Run(tmp_path, config={"lr": 0.1, "model": {"sizes": [1, 2]}, "a": 1}) as first:
        first.update_config({"a": {"b": None}})
    with pytest.warns(steptally.Warning, match="continuing"):
        run = steptally.Run(tmp_path, config={"lr": 0.2})
    run.close()
    assert run.id == first.id
    assert run.config == {"lr": 0.2, "model": {"sizes": [1, 2]}, "a": {"b": None}}
    assert json.loads(json.dumps(run.config)) == steptally.read(tmp_path).config


def test_a_change_to_the_config_that_would_be_lost_is_refused():
    with steptally.Run(config={"model": {"depth": 2}}) as run:
        with pytest.raises(TypeError, match="update_config"):
            run.config["model"]["depth"] = 3
        with pytest.raises(TypeError, match="update_config"):
            run.config.update(lr=1)
        with pytest.raises(AttributeError, match="update_config"):
            run.config = {}
        copy.deepcopy(run.config)["model"]["depth"] = 3
        assert run.config == {"model": {"depth": 2}}


def test_a_subclass_keeps_its_own_attributes_of_those_names(tmp_path):
    class Own(steptally.Run):
        def __init__(self, dir):
            self.config, self.id = "mine", 7
            super().__init__(dir)

    with Own(tmp_path) as run:
        assert (run.config, run.id, run.dir) == ("mine", 7, str(tmp_path))


def test_new_takes_the_next_folder_that_does_not_exist(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "notes.txt").write_text("not a run")
    (tmp_path / "a-3").mkdir()
    for number, name in enumerate(["a", "a-2", "a-4"]):
        with steptally.Run(f"{tmp_path}/a/", resume="new", sinks="csv") as run:
            run.log("number", number)
        assert run.dir == str(tmp_path / name)
        assert list(steptally.read(run.dir)["number"].values) == [number]
        assert "metrics.csv" in os.listdir(run.dir)
    assert os.listdir(tmp_path / "a-3") == []


def test_jobs_that_start_at_once_get_a_folder_each(tmp_path):
    start = threading.Barrier(8)

    def job(_):
        start.wait()
        with steptally.Run(tmp_path / "a", resume="new") as run:
            return os.path.basename(run.dir)

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(job, range(8))) == ["a", *(f"a-{n}" for n in range(2, 9))]


@pytest.mark.filterwarnings("ignore:continuing")
def test_all_ranks_know_the_same_folder_id_and_config(tmp_path):
    def play(rank, resume, config):
        with steptally.Run(tmp_path / "a", resume=resume, config=config, writer_rank=1) as run:
            return run.dir, run.id, run.config

    first, second, reopened = (
        run_on_threads(3, play, *arguments)
        for arguments in [("new", {"a": 1, "b": 1}), ("new", None), (True, {"b": 2})]
    )
    assert second == [(str(tmp_path / "a-2"), second[0][1], {})] * 3
    assert reopened == [(str(tmp_path / "a"), first[0][1], {"a": 1, "b": 2})] * 3
    with pytest.raises(ValueError, match="a part belongs in its run's folder"):
        steptally.Run(tmp_path / "a", resume="new", part="eval")
