"""state_dict, load_state_dict and rewind, as Python's checkpoints use them."""

import json

import pytest
import torch

import steptally
from support.ranks import run_on_ranks


def train(run, steps, share=1):
    for step in steps:
        run.log("loss", 0.1 * step, on_step=False, on_epoch=True, weight=share)
        run.log("tokens", 6 * share, reduce="total")
        run.commit()


def whole_run():
    with steptally.Run() as run:
        train(run, range(7), share=2)
    return run.callback_metrics


def test_a_state_has_fixed_keys_and_plain_types():
    with steptally.Run() as run:
        fresh = run.state_dict()
        run.end_epoch()
        train(run, range(3))
        state = run.state_dict()
    assert list(state) == list(fresh)
    assert json.loads(json.dumps(state)) == state
    assert (state["step"], state["epoch"]) == (3, 1)


def test_a_state_passes_through_a_weights_only_checkpoint(tmp_path):
    with steptally.Run(tmp_path / "run") as run:
        train(run, range(3), share=2)
        torch.save({"run": run.state_dict()}, tmp_path / "checkpoint.pt")
        train(run, [100, 200])
    with steptally.Run(tmp_path / "run") as run:
        run.load_state_dict(torch.load(tmp_path / "checkpoint.pt", weights_only=True)["run"])
        assert run.step == 3
        train(run, range(3, 7), share=2)
    assert run.callback_metrics == whole_run()
    assert list(steptally.read(tmp_path / "run")["tokens"].values) == list(range(12, 85, 12))


def test_a_run_passes_through_a_distributed_checkpoint_to_another_world_size(tmp_path):
    def save(rank):
        import torch.distributed.checkpoint as dcp

        with steptally.Run() as run:
            train(run, range(3))
            run.flush()
            dcp.save({"run": run}, checkpoint_id=tmp_path)

    def resume(rank):
        import torch.distributed.checkpoint as dcp

        with steptally.Run() as run:
            dcp.load({"run": run}, checkpoint_id=tmp_path)
            train(run, range(run.step, 7), share=2)
        return run.callback_metrics

    run_on_ranks(2, save)
    assert run_on_ranks(1, resume) == [whole_run()]


@pytest.mark.parametrize("state", [None, "text", {}, {"state": 3}, {"state": "é"}, {"state": "x"}])
def test_what_is_not_a_state_is_refused_and_changes_nothing(state):
    with steptally.Run() as run:
        train(run, range(3), share=2)
        with pytest.raises((TypeError, ValueError, steptally.Error), match="state"):
            run.load_state_dict(state)
        train(run, range(3, 7), share=2)
    assert run.callback_metrics == whole_run()


def test_rewind_goes_back_and_the_views_forget_what_came_after(tmp_path):
    with steptally.Run(tmp_path) as run:
        train(run, range(4))
        run.log("late", torch.tensor(1.0), enable_graph=True)
        run.end_epoch()
        assert "late" in run.logged_metrics
        run.rewind(torch.tensor(2))
        assert (run.step, run.epoch, run.callback_metrics, run.logged_metrics) == (2, 0, {}, {})
        run.rewind(step=1.0, epoch=5)
        assert (run.step, run.epoch) == (1, 5)
        train(run, [1])
        assert run.callback_metrics == {"tokens": 12}
    assert list(steptally.read(tmp_path)["tokens"].values) == [6, 12]
