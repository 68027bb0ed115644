"""Folders that are copied or moved, and the MLflow runs that they end up with."""

import os
import shutil
import warnings

import pytest

import steptally
from support import program
from support.mlflow_proxy import has_points, wait_until

pytestmark = pytest.mark.usefixtures("mlflow_proxy")


def train(folder, lr, until, sinks=("mlflow",)):
    """Gives the warnings that tell of a copy."""
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        with steptally.Run(folder, sinks=sinks, config={"lr": lr}) as run:
            while run.step < until:
                run.log("loss", lr)
                run.commit()
    return [warning for warning in told if "another copy" in str(warning.message)]


def sync(folder):
    program.call("sync", folder, "--to", "mlflow", env=os.environ)


def losses(*values):
    return list(enumerate(values))


@pytest.fixture
def held(mlflow_server, mlflow_experiment):
    """The name and the losses of each MLflow run."""
    return lambda: sorted(
        (run.info.run_name, mlflow_server.history(run, "loss"))
        for run in mlflow_server.runs(mlflow_experiment)
    )


@pytest.fixture
def base(tmp_path, mlflow_proxy):
    train(tmp_path / "base", 1.0, 2)
    return tmp_path / "base"


@pytest.fixture
def branch(base):
    return shutil.copytree(base, base.with_name("branch"))


@pytest.mark.parametrize("order", [1, -1], ids=["base first", "copy first"])
def test_a_copy_gets_a_run_of_its_own(base, branch, held, order, mlflow_server, mlflow_experiment):
    for until in 3, 4:
        told = {job[0]: train(*job, until) for job in [(base, 1.0), (branch, 2.0)][::order]}
        assert (len(told[base]), len(told[branch])) == (0, until == 3)
    assert held() == [("base", losses(1, 1, 1, 1)), ("branch", losses(1, 1, 2, 2))]
    runs = mlflow_server.runs(mlflow_experiment)
    assert {run.info.run_name: run.data.params["lr"] for run in runs} == {
        "base": "1.0",
        "branch": "2.0",
    }
    assert not any("config.lr" in run.data.tags for run in runs)


def test_a_copy_without_its_positions_gets_a_run_of_its_own(base, branch, held):
    shutil.rmtree(branch / ".sinks")
    train(branch, 2.0, 3)
    assert held() == [("base", losses(1, 1)), ("branch", losses(1, 1, 2))]


def test_a_copy_that_is_made_anew_in_the_same_place_is_another_copy(base, branch, held):
    train(branch, 2.0, 3)
    shutil.rmtree(branch)
    train(shutil.copytree(base, branch), 3.0, 3)
    assert held() == [("base", losses(1, 1)), *(("branch", losses(1, 1, lr)) for lr in (2, 3))]


def test_a_copy_that_cannot_see_its_original_yields_to_rows_that_it_lacks(base, branch, held):
    train(branch, 2.0, 5, sinks=())
    train(base, 1.0, 3)
    shutil.rmtree(base)
    assert train(branch, 2.0, 6)
    assert held() == [("base", losses(1, 1, 1)), ("branch", losses(1, 1, 2, 2, 2, 2))]


@pytest.mark.parametrize(("length", "is_seen"), [(1000, True), (1030, False)])
def test_an_original_with_too_long_a_path_is_out_of_sight(tmp_path, held, length, is_seen):
    deep = tmp_path.joinpath(*["d" * 200] * 4)
    base = deep / ("d" * (length - len(f"{deep}//base"))) / "base"
    train(base, 1.0, 2)
    assert len(train(shutil.copytree(base, tmp_path / "branch"), 2.0, 3)) == is_seen
    assert len(held()) == 1 + is_seen


@pytest.mark.filterwarnings("ignore::steptally.Warning")
def test_of_two_copies_that_are_open_at_once_the_later_to_deliver_yields(
    base, branch, held, mlflow_proxy
):
    other = shutil.move(base, base.with_name("other"))
    mlflow_proxy.requests.clear()
    with steptally.Run(branch, sinks=["mlflow"]) as run:
        wait_until(lambda: any(r.endpoint == "runs/update" for r in mlflow_proxy.requests))
        train(other, 1.0, 3)
        run.log("loss", 2.0)
    assert held() == [("base", losses(1, 1, 1)), ("branch", losses(1, 1, 2))]


def test_the_program_syncs_a_copy_that_trained_offline_to_a_run_of_its_own(base, branch, held):
    train(branch, 2.0, 3, sinks=())
    sync(branch)
    train(base, 1.0, 3)
    assert held() == [("base", losses(1, 1, 1)), ("branch", losses(1, 1, 2))]


def test_the_program_syncs_a_backup_without_rows_to_no_new_run(tmp_path, held):
    train(tmp_path / "base", 1.0, 0)
    shutil.copytree(tmp_path / "base", tmp_path / "backup")
    train(tmp_path / "base", 1.0, 1)
    sync(tmp_path / "backup")
    assert held() == [("base", losses(1))]


def test_the_program_syncs_a_backup_to_the_run_of_its_original(base, branch, held):
    train(base, 1.0, 3)
    sync(branch)
    train(base, 1.0, 4, sinks=())
    sync(shutil.copytree(base, branch, dirs_exist_ok=True))
    assert held() == [("base", losses(1, 1, 1, 1))]
    assert not train(base, 1.0, 5)
    assert held() == [("base", losses(1, 1, 1, 1, 1))]


def move_as_across_file_systems(source, target):
    shutil.copytree(source, target)
    shutil.rmtree(source)


@pytest.mark.parametrize("move", [os.rename, move_as_across_file_systems])
@pytest.mark.parametrize("positions", ["current", "behind"])
def test_a_moved_folder_keeps_its_run_though_a_new_one_takes_its_place(base, held, move, positions):
    saved = shutil.copytree(base / ".sinks", base.with_name("saved"))
    train(base, 1.0, 3)
    if positions == "behind":  # As after a kill between a request and the save.
        shutil.copytree(saved, base / ".sinks", dirs_exist_ok=True)
    move(base, base.with_name("moved"))
    train(base, 5.0, 1)
    assert not train(base.with_name("moved"), 1.0, 4)
    assert held() == [("base", losses(1, 1, 1, 1)), ("base", losses(5))]


def test_a_folder_whose_tail_a_power_cut_took_keeps_its_run(base, held):
    before = {file: file.read_bytes() for file in base.rglob("*") if file.is_file()}
    train(base, 1.0, 3)
    for file, content in before.items():
        file.write_bytes(content)
    assert not train(base, 2.0, 4)
    assert held() == [("base", losses(1, 1, 1) + losses(1, 1, 2, 2)[2:])]


def test_a_mark_that_names_no_folder_is_continued_by_the_first_copy_to_go_on(
    base, branch, held, mlflow_server, mlflow_experiment
):
    run = mlflow_server.only_run(mlflow_experiment)
    as_first_released = " ".join(run.data.tags["steptally.delivered"].split()[:4])
    mlflow_server.client.set_tag(run.info.run_id, "steptally.delivered", as_first_released)
    assert not train(base, 1.0, 3)
    assert train(branch, 2.0, 3)
    assert held() == [("base", losses(1, 1, 1)), ("branch", losses(1, 1, 2))]


def test_a_copy_makes_one_run_though_replies_are_lost(base, branch, held, mlflow_proxy):
    mlflow_proxy.inject(mlflow_proxy.lose_reply, lambda request: request.endpoint == "runs/create")
    mlflow_proxy.inject(mlflow_proxy.lose_reply, has_points)
    train(branch, 2.0, 3)
    assert held() == [("base", losses(1, 1)), ("branch", losses(1, 1, 2))]
