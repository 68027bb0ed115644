"""steptally.accelerate.Tracker, beside Accelerate's own tracker and on two ranks."""

import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import steptally
from support.paths import ROOT
from support.ranks import run_on_ranks
from support.reading import series_in

PRELOAD = ["steptally.accelerate"]
SCRIPT = """
import torch
from accelerate import Accelerator
import steptally

accelerator = Accelerator(log_with="tensorboard", project_dir="theirs", cpu=True)
accelerator.init_trackers("digits", config={"lr": 0.5, "optimizer": "sgd"})
for epoch in range(2):
    for step in range(3 * epoch, 3 * epoch + 3):
        accelerator.log({"loss": torch.tensor(1 / (step + 1))}, step=step)
        accelerator.log({"lr": 0.5**step}, step=step)
    accelerator.log({"acc": epoch / 2, "epoch": epoch, "sample": f"text {epoch}"}, step=epoch)
accelerator.end_training()
"""


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def alone(function):
    def job(_rank):
        import os

        for name in "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE":
            del os.environ[name]
        return function()

    return run_on_ranks(1, job, init=False, preload=PRELOAD)[0]


def test_it_records_what_accelerates_tensorboard_tracker_does():
    ours = SCRIPT.replace('"tensorboard"', 'steptally.accelerate.Tracker("runs")')
    alone(lambda: [exec(script, {}) for script in (SCRIPT, ours, ours)])
    theirs = EventAccumulator("theirs/digits", purge_orphaned_data=False).Reload()
    expected = {
        "logged/epoch" if tag == "epoch" else tag: [(e.step, e.value) for e in theirs.Scalars(tag)]
        for tag in theirs.Tags()["scalars"]
    }
    texts = [(e.step, *e.tensor_proto.string_val) for e in theirs.Tensors("sample/text_summary")]
    assert (len(expected), len(texts), len(steptally.read_all("runs"))) == (4, 2, 2)
    history = steptally.read("runs/digits")
    assert series_in("runs/digits") == expected
    assert [(each["step"], each["text"].encode()) for each in history.media["sample"]] == texts
    assert (history.config, history.status) == ({"lr": 0.5, "optimizer": "sgd"}, "finished")


def test_media_options_and_steps_that_are_left_out():
    def job():
        import torch
        from accelerate import Accelerator

        with pytest.raises(TypeError, match="takes no backend"):
            steptally.accelerate.Tracker("runs", backend="torch")
        for _ in range(2):
            ours = steptally.accelerate.Tracker("runs", "mine", resume=True, _is_reopened=True)
            accelerator = Accelerator(log_with=ours, cpu=True)
            accelerator.init_trackers("unused")
            accelerator.log({"x": 1})
            tracker = accelerator.get_tracker("steptally")
            tracker.log_images({"pictures": torch.ones(2, 3, 4, 4)}, step=0)
            tracker.log_table("table", columns=["a"], data=[[1]], step=0)
            assert accelerator.get_tracker("steptally", unwrap=True) is steptally.current()
            accelerator.end_training()

    alone(job)
    media = steptally.read("runs/mine").media
    assert series_in("runs/mine") == {"x": [(0, 1), (1, 1)]}
    assert (len(media["pictures"]), media["table"][0]["rows"]) == (4, [[1]])


def test_on_two_ranks_the_tracker_enters_no_collective():
    def job(rank):
        import torch
        from accelerate import Accelerator

        ours = steptally.accelerate.Tracker("runs", sinks=["csv"])
        accelerator = Accelerator(log_with=ours, cpu=True)
        assert accelerator.num_processes == 2
        accelerator.wait_for_everyone()
        count = torch.distributed.group.WORLD._get_sequence_number_for_group
        before = count()
        accelerator.init_trackers("two", config={"rank": rank})
        accelerator.log({"rank": rank}, step=0)
        ours.log({"rank": rank}, step=1)
        ours.finish()
        assert count() == before > 0
        accelerator.end_training()
        return ours.tracker and ours.tracker._world_size

    assert run_on_ranks(2, job, preload=PRELOAD) == [1, None]
    assert steptally.read_all("runs").names == ["two"]
    assert series_in("runs/two") == {"rank": [(0, 0), (1, 0)]}


def test_the_manuals_recipe_pools_two_ranks():
    samples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/switching.md").read_text(), re.S)
    [recipe] = [sample for sample in samples if "pool = " in sample]
    run_on_ranks(2, lambda rank: exec(recipe, {}), preload=PRELOAD)
    # Rank r has a loss of r + 1 over 10 × (r + 1) tokens.
    assert series_in("runs/pooled") == {
        "loss": [(step, (1 * 10 + 2 * 20) / 30) for step in range(3)],
        "tokens": [(step, 30 * (step + 1)) for step in range(3)],
    }


def test_wandb_gets_the_project_of_init_trackers():
    def job():
        from accelerate import Accelerator

        given = []
        run = steptally.accelerate.Run
        steptally.accelerate.Run = lambda dir, sinks, **_: given.extend(sinks) or run(dir)
        ours = steptally.accelerate.Tracker("runs", "mine", sinks=["csv", "wandb"])
        accelerator = Accelerator(log_with=ours, cpu=True)
        accelerator.init_trackers("digits")
        accelerator.end_training()
        return given

    assert alone(job) == ["csv", "wandb:digits"]


def test_a_tracker_can_be_a_part():
    def job():
        from accelerate import Accelerator

        for part in None, "eval":
            accelerator = Accelerator(log_with=steptally.accelerate.Tracker(part=part), cpu=True)
            accelerator.init_trackers("digits")
            accelerator.log({part or "train": 1}, step=3)
            accelerator.end_training()

    alone(job)
    assert series_in("runs/digits") == {"train": [(3, 1)], "eval": [(3, 1)]}
