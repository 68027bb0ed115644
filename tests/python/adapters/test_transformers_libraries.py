"""The callback under the real trainers of sentence-transformers and TRL.

They are slow to import, so only the process that forks the ranks imports them.
"""

import re
import warnings

import numpy as np
import pytest

import steptally
from support.paths import ROOT
from support.ranks import run_on_ranks
from support.reading import series_in

PRELOAD = ["steptally.transformers", "support.library_trainers"]


@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize(
    ("make", "theirs"),
    [
        ("sentence_trainer", "eval_score"),
        ("sft_trainer", "mean_token_accuracy"),
        ("orpo_trainer", "rewards/margins"),
    ],
    ids=["sentence-transformers", "SFT", "ORPO"],
)
def test_a_librarys_trainer_gets_all_results(tmp_path, make, theirs, world_size):
    def work(rank):
        from support import library_trainers

        callback = steptally.transformers.Callback(tmp_path / "run")
        trainer = getattr(library_trainers, make)(tmp_path, callback)
        library_trainers.count_batches(trainer, callback.run)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", '"loss" was NaN')
            trainer.train()
        return trainer.evaluate(), trainer.state.log_history, trainer.state.best_metric

    outcomes = run_on_ranks(world_size, work, preload=PRELOAD)
    recorded = series_in(tmp_path / "run")
    assert recorded["batches"] == [(2, 4 * world_size), (4, 4 * world_size)]
    for name, batches in [("short", 2), ("long", 4)]:
        assert recorded[f"eval_{name}_batches"] == [(step, batches) for step in (2, 4, 4)]
    assert [step for step, _ in recorded[theirs]] == [2, 4]
    for metrics, _, best in outcomes:
        assert (metrics["eval_short_batches"], metrics["eval_long_batches"], best) == (2, 4, 4)

    history = outcomes[0][1]
    names = {name for logs in history for name in logs} - {"step", "epoch"}
    assert recorded == {
        name: [(logs["step"], logs[name]) for logs in history if name in logs] for name in names
    }
    events = [e for e in steptally.read(tmp_path / "run").events if e["kind"] == "nonfinite"]
    assert [(event["name"], event["rank"]) for event in events] == [("loss", world_size - 1)]


def test_sentence_transformers_may_evaluate_with_an_evaluator_alone(tmp_path):
    def work(rank):
        from support.library_trainers import evaluator_trainer

        trainer = evaluator_trainer(tmp_path, steptally.transformers.Callback(tmp_path / "run"))
        trainer.train()
        return trainer.state.best_metric, trainer.evaluate()["eval_judged"]

    assert run_on_ranks(2, work, preload=PRELOAD) == [(0.25, 0.25)] * 2
    assert series_in(tmp_path / "run")["eval_judged"] == [(2, 0.25), (4, 0.25), (4, 0.25)]


def test_the_manuals_reward_function_logs_all_ranks_completions_under_grpo(tmp_path):
    [sample] = re.findall(
        r"def brevity.*?(?=```)", (ROOT / "docs/transformers.md").read_text(), re.DOTALL
    )

    def work(rank):
        from support.library_trainers import grpo_trainer

        names = {"callback": steptally.transformers.Callback(tmp_path / "run")}
        exec(sample, names)
        grpo_trainer(tmp_path, names["callback"], names["brevity"]).train()

    run_on_ranks(2, work, preload=PRELOAD)
    recorded, tables = (
        series_in(tmp_path / "run"),
        steptally.read(tmp_path / "run").media["samples"],
    )
    assert [(table["step"], len(table["rows"])) for table in tables] == [(2, 16), (4, 16)]
    for index, table in enumerate(tables):
        rewards = [row[2] for row in table["rows"]]
        assert len(set(rewards)) > 1
        assert recorded["reward"][index][1] == pytest.approx(np.mean(rewards))  # TRL's own.
        for share in 10, 50, 90:
            expected = np.percentile(rewards, share, method="inverted_cdf")
            assert recorded[f"reward/p{share}"][index] == (table["step"], expected)
