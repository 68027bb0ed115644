"""What the engine changes in Lightning's objects, it puts back."""

import contextlib

import pytest

from steptally.lightning import Engine
from support.lightning import QUIET, Model, batches, make_trainer, pl

pytestmark = pytest.mark.filterwarnings(QUIET)


@pytest.mark.parametrize("fails", [False, True])
def test_a_callback_ends_with_the_attributes_that_it_had(fails):
    def end_epoch(_):
        during.append(dict(vars(monitor)))
        if fails:
            raise KeyError

    during, calls, monitor = [], [], pl.callbacks.Checkpoint()
    monitor.on_train_epoch_end = own = lambda *_: calls.append(1)
    trainer = make_trainer(Engine(), monitor, max_epochs=2)
    connector, model = trainer._logger_connector, Model(on_train_epoch_end=end_epoch)
    with pytest.raises(KeyError) if fails else contextlib.nullcontext():
        trainer.fit(model, batches(1))
    assert during[0]["on_train_epoch_end"] is not own
    assert vars(monitor)["on_train_epoch_end"] is own
    assert len(calls) == (0 if fails else 2)
    assert "log" in vars(monitor) and vars(monitor)["log"] is not during[0]["log"]
    assert "log" not in vars(model)
    assert trainer._logger_connector is connector
