"""What is TensorBoard's own: a server that is running, hyperparameters, and a shared folder."""

import math
from contextlib import closing

import pytest
from tensorboard.plugins.hparams import metadata
from tensorboardX import SummaryWriter

import steptally
from support.sink_files import TENSORBOARD_READERS, ScriptReader, tensorboard_series

each_reader = pytest.mark.parametrize("reader_class", TENSORBOARD_READERS)


def train(run, values):
    for value in values:
        run.log("x", value)
        run.commit()


@each_reader
def test_a_running_tensorboard_follows_resumes_and_rewinds(tmp_path, reader_class):
    with steptally.Run(tmp_path, sinks="tensorboard") as run:
        train(run, [0, 1, 2])
    with closing(reader_class(tmp_path)) as reader:
        assert reader.series() == {"x": list(enumerate([0, 1, 2]))}
        with steptally.Run(tmp_path, sinks="tensorboard") as run:
            train(run, [3, 4])
            run.flush()
            assert reader.series() == {"x": list(enumerate([0, 1, 2, 3, 4]))}
            run.rewind(2)
            train(run, [20])
            run.flush()
            assert reader.series() == {"x": list(enumerate([0, 1, 20]))}
            run.rewind(1)
            train(run, [10, 200])
        assert reader.series() == {"x": list(enumerate([0, 10, 200]))}


@each_reader
def test_a_rewind_hides_nothing_of_another_writer(tmp_path, reader_class):
    with SummaryWriter(str(tmp_path)) as writer:
        writer.add_scalar("theirs", 1, 5)
    next(tmp_path.iterdir()).rename(tmp_path / "events.out.tfevents.1000000000.host")
    with steptally.Run(tmp_path, sinks="tensorboard") as run:
        train(run, [0, 1, 2])
        run.flush()
        run.rewind(1)
    assert tensorboard_series(tmp_path, reader_class) == {"theirs": [(5, 1)], "x": [(0, 0)]}


def hyperparameters(folder):
    events = ScriptReader(folder).events.Reload()
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    hparams = metadata.parse_session_start_info_plugin_data(content).hparams
    return {key: getattr(value, value.WhichOneof("kind")) for key, value in hparams.items()}


def test_the_config_becomes_hyperparameters(tmp_path):
    config = {"optim": {"lr": 3e-4, "betas": [0.9, 1]}, "amp": False, "name": "é" * 200}
    config |= {"seed": 2**60 + 1, "clip": math.inf, "resume": None, "layers": 0}
    with steptally.Run(tmp_path, sinks="tensorboard", config=config) as run:
        train(run, [1])
    found = hyperparameters(tmp_path)
    assert found.pop("optim/betas").replace(" ", "") == "[0.9,1]"
    assert found.pop("amp") is False
    assert found == {
        "optim/lr": 3e-4,
        "name": "é" * 200,
        "seed": str(2**60 + 1),
        "clip": "inf",
        "resume": "None",
        "layers": 0,
    }


def test_the_last_config_is_the_one_shown(tmp_path):
    for _ in range(2):
        with steptally.Run(tmp_path, sinks="tensorboard", config={"lr": 1}) as run:
            train(run, [run.step])
    assert len(list(tmp_path.glob("*tfevents*"))) == 1
    with steptally.Run(tmp_path, sinks="tensorboard") as run:
        for lr in (2, 3):
            run.update_config({"lr": lr, "warm": True})
            train(run, [lr])
            run.flush()
    assert hyperparameters(tmp_path) == {"lr": 3, "warm": True}
    assert tensorboard_series(tmp_path) == {"x": list(enumerate(range(4)))}


def test_each_row_brings_its_epoch_and_wall_time(tmp_path):
    with steptally.Run(tmp_path, sinks="tensorboard") as run:
        for epoch in range(2):
            run.log_dict({"x": 1e300, "wall_time": 1234.5 + epoch})
            run.end_epoch()
    events = ScriptReader(tmp_path).events.Reload()
    assert [(p.value, p.wall_time) for p in events.Scalars("epoch")] == [(0, 1234.5), (1, 1235.5)]
    assert events.Scalars("x")[0].value == math.inf
