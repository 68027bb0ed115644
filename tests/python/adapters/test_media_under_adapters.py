"""Histograms, text, tables and images reach the record of Lightning, Trainer and Ignite."""

import pytest
import torch
from ignite.engine import Engine as IgniteEngine
from ignite.engine import Events

import steptally
import steptally.ignite
from steptally.lightning import Engine, Logger
from support.lightning import PACKAGE, QUIET, Calls, Model, batches, make_trainer, pl, rank_trainer
from support.ranks import run_on_ranks
from support.trainer import Job, on_ranks

pytestmark = pytest.mark.filterwarnings(QUIET)


def listed(items, *fields):
    return [tuple(item[field] for field in ("step", *fields)) for item in items]


def test_lightning_on_two_ranks_writes_them_at_logged_steps_and_after_evaluations(tmp_path):
    def fit(rank):
        engine, other = Engine(), Calls()

        def step(model, _):
            engine.run.log_text("said", f"{model.global_step}")
            engine.run.log("spread", rank, reduce="histogram")

        def evaluate(model, index):
            engine.run.log_table("samples", [{"rank": rank, "batch": index}])
            if rank == 1 and index == 0:
                engine.run.log_image("picture", torch.zeros(3, 2, 2))

        loggers = [Logger(tmp_path, "", "run", sinks=()), other]
        trainer = rank_trainer(engine, logger=loggers, log_every_n_steps=2, num_sanity_val_steps=1)
        model = Model(training_step=step, validation_step=evaluate)
        trainer.fit(model, batches(1, 1, 1), batches(1, 1))
        return other.rows

    assert run_on_ranks(2, fit, preload=(PACKAGE, "steptally.lightning"))[0] == []
    history = steptally.read(tmp_path / "run")
    assert listed(history.media["said"], "rank", "text") == [
        *[(1, rank, text) for rank in (0, 1) for text in "01"],
        *[(2, rank, "2") for rank in (0, 1)],
    ]
    assert listed(history.histograms["spread"], "count") == [(1, 4), (2, 2)]
    assert listed(history.media["samples"], "rows") == [(2, [[0, 0], [0, 1], [1, 0], [1, 1]])]
    assert listed(history.media["picture"], "rank") == [(2, 1)]


@pytest.mark.parametrize("saved_step", [2, 3, 4])
def test_a_resumed_lightning_fit_has_each_item_once(tmp_path, saved_step):
    def fit(*callbacks, **options):
        engine = Engine()

        def step(model, _):
            engine.run.log_text("said", f"{model.global_step}")

        logger = Logger(tmp_path, "", "run", sinks=())
        trainer = make_trainer(engine, *callbacks, logger=logger, log_every_n_steps=2, max_epochs=2)
        trainer.fit(Model(training_step=step), batches(1, 1, 1, 1), **options)
        return listed(steptally.read(tmp_path / "run").media["said"], "text")

    saver = pl.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    expected = [(step | 1, str(step)) for step in range(8)]
    assert fit(saver) == expected
    assert fit(ckpt_path=tmp_path / f"step={saved_step}.ckpt") == expected


def test_lightning_says_once_that_no_logger_takes_them():
    engine = Engine()
    model = Model(training_step=lambda *_: engine.run.log_text("said", "text"))
    with pytest.warns(steptally.Warning, match="only steptally's Logger takes them") as told:
        make_trainer(engine).fit(model, batches(1, 1, 1))
    assert sum(each.category is steptally.Warning for each in told) == 1


def test_trainer_on_two_ranks_writes_them_with_its_logs_and_once_after_a_resume(tmp_path):
    def log(job):
        run, rank = job.callback.run, job.args.process_index
        run.log_table("samples", [{"rank": rank, "step": job.state.global_step}])
        run.log("spread", rank, reduce="histogram")

    def train(rank):
        options = {"max_steps": 4, "gradient_accumulation_steps": 1, "also": log}
        options.update(eval_strategy="steps", eval_steps=4, save_strategy="steps", save_steps=3)
        Job(tmp_path, **options).train()
        Job(tmp_path, **options).train(str(tmp_path / "checkpoints" / "checkpoint-3"))

    on_ranks(2, train)
    history = steptally.read(tmp_path / "run")
    assert listed(history.media["samples"], "rows") == [
        (end, [[rank, step] for rank in (0, 1) for step in (end - 2, end - 1)]) for end in (2, 4)
    ]
    assert listed(history.media["eval_samples"], "rows") == [(4, [[0, 4], [0, 4], [1, 4], [1, 4]])]
    assert listed(history.histograms["spread"], "count") == [(2, 4), (4, 4)]


def test_ignite_writes_them_with_its_handlers_next_row(tmp_path):
    with steptally.ignite.Logger(tmp_path, sinks=()) as logger:
        trainer = IgniteEngine(lambda _, batch: logger.run.log_text("said", batch) or 1.0)
        logger.attach_output_handler(
            trainer, Events.ITERATION_COMPLETED, tag="train", output_transform=lambda loss: loss
        )
        trainer.run(["a", "b"])
    assert listed(steptally.read(tmp_path).media["said"], "text") == [(1, "a"), (2, "b")]
