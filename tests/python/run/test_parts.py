"""A second process writes a part beside a run: its log, its lock, its counters and its id."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import steptally
from support.thread_ranks import run_on_threads

pytestmark = pytest.mark.filterwarnings("ignore:continuing the")


def write(run, name, steps):
    for step in steps:
        run.log(name, step / 2)
        run.commit(step)


def steps_of(path, name):
    return list(steptally.read(path)[name].steps)


def id_in(log):
    return log.read_bytes()[16:48].decode()


@pytest.mark.parametrize("resume", [True, False, "new"])
def test_a_part_that_comes_first_settles_the_id_of_a_run_that_is_still_new(tmp_path, resume):
    folder = tmp_path / "run"
    with steptally.Run(folder, part="eval") as part:
        write(part, "acc", [7])
        with steptally.Run(folder, resume=resume) as run:
            assert (run.id, run.dir, run.step) == (part.id, part.dir, 0)
            write(run, "loss", [0])
    assert id_in(folder / "run.tally") == id_in(folder / "run.eval.tally") == run.id
    assert not steptally.read(folder).events
    with steptally.Run(folder, resume="new") as second:
        assert second.dir == f"{run.dir}-2"
    with pytest.raises(steptally.Error, match="already holds a run"):
        steptally.Run(folder, resume=False)


def test_a_run_and_parts_that_start_at_once_have_one_id(tmp_path):
    def start(folder, barrier, part):
        barrier.wait()
        with steptally.Run(folder, part=part, resume=False, backend="serial") as run:
            return run.id

    parts = [None, "a", "b", "c"]
    with ThreadPoolExecutor(len(parts)) as pool:
        for number in range(12):
            folder, barrier = tmp_path / str(number), threading.Barrier(len(parts))
            ids = {*pool.map(start, [folder] * 4, [barrier] * 4, parts)}
            assert ids == {id_in(log) for log in folder.glob("*.tally")} and len(ids) == 1


def test_a_part_has_a_lock_and_counters_of_its_own(tmp_path):
    with steptally.Run(tmp_path) as run:
        write(run, "loss", range(5))
        with steptally.Run(tmp_path, part="eval") as part:
            assert part.step == 0
            write(part, "acc", [2])
            part.end_epoch()
            with pytest.raises(steptally.Error, match=r'the part "eval" .* has another writer'):
                steptally.Run(tmp_path, part="eval")
        assert (run.step, run.epoch) == (5, 0)
    with pytest.raises(steptally.Error, match='already has the part "eval"'):
        steptally.Run(tmp_path, part="eval", resume=False)
    steptally.Run(tmp_path, part="other", resume=False).close()
    with pytest.warns(steptally.Warning, match='continuing the part "eval" of the run'):
        part = steptally.Run(tmp_path, part="eval")
    with part:
        assert (part.step, part.epoch) == (3, 1)


def test_a_state_goes_back_only_in_the_log_that_it_is_of(tmp_path):
    with steptally.Run(tmp_path) as run, steptally.Run(tmp_path, part="eval") as part:
        early = run.state_dict(), part.state_dict()
        write(run, "loss", range(3))
        write(part, "acc", range(3))
        run.load_state_dict(early[1])
        part.load_state_dict(early[0])
        run.flush()
        part.flush()
        assert (
            steps_of(tmp_path, "loss") == steps_of(tmp_path / "run.eval.tally", "acc") == [0, 1, 2]
        )
        part.load_state_dict(early[1])
        write(part, "acc", [9])
    assert steps_of(tmp_path / "run.eval.tally", "acc") == [9]
    assert steps_of(tmp_path, "loss") == [0, 1, 2]


def test_a_new_run_neither_adopts_nor_destroys_an_old_runs_part(tmp_path):
    steptally.Run(tmp_path).close()
    with steptally.Run(tmp_path, part="eval") as part:
        write(part, "acc", [1])
    (tmp_path / "run.tally").unlink()
    old = (tmp_path / "run.eval.tally").read_bytes()
    with pytest.warns(steptally.Warning, match='run.eval.tally" is a part of an earlier run'):
        run = steptally.Run(tmp_path, sinks="jsonl")
    with run:
        write(run, "loss", [0])
    assert run.id != part.id
    assert "acc" not in (tmp_path / "metrics.jsonl").read_text()
    assert steptally.read(tmp_path).names == ["loss"]
    with pytest.raises(steptally.Error, match="is a part of an earlier run; move it away"):
        steptally.Run(tmp_path, part="eval")
    assert (tmp_path / "run.eval.tally").read_bytes() == old


def test_the_ranks_of_a_part_pool_their_values_and_must_agree_on_its_name(tmp_path):
    def evaluate(rank):
        with pytest.raises(steptally.SyncError, match='part="rank0"'):
            steptally.Run(tmp_path, part=f"rank{rank}")
        with steptally.Run(tmp_path, part="eval", writer_rank=1) as part:
            part.log("acc", rank)
            part.commit(40)
            return part.id

    assert run_on_threads(3, evaluate) == [id_in(tmp_path / "run.tally")] * 3
    assert list(steptally.read(tmp_path / "run.eval.tally")["acc"].values) == [1]


@pytest.mark.parametrize("name", ["", "a.b", "../a", "a b", "é", "x" * 65])
def test_a_bad_name_is_refused_before_anything_is_made(tmp_path, name):
    with pytest.raises(ValueError, match="1 to 64 ASCII letters"):
        steptally.Run(tmp_path / "run", part=name)
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_a_part_is_refused(tmp_path):
    with pytest.raises(TypeError, match="part must be a str"):
        steptally.Run(tmp_path, part=1)
    with pytest.raises(ValueError, match="needs the folder of its run"):
        steptally.Run(part="eval")
    with pytest.raises(ValueError, match="cannot take a new one"):
        steptally.Run(tmp_path, part="eval", resume="new")


def test_a_run_has_at_most_256_parts(tmp_path):
    steptally.Run(tmp_path, part="x" * 64).close()
    for number in range(255):
        shutil.copy(tmp_path / f"run.{'x' * 64}.tally", tmp_path / f"run.{number}.tally")
    with pytest.raises(ValueError, match="has 256 parts"):
        steptally.Run(tmp_path, part="more")
    steptally.Run(tmp_path, part="7", sinks="csv").close()
