"""Subclasses of Trainer that wrap its evaluation loop or copy its logs get Trainer's results."""

import pytest
from transformers import TrainerCallback

from support.reading import series_in
from support.trainer import (
    Hook,
    Job,
    assert_recorded,
    evaluation_results,
    on_ranks,
    series,
    texts,
    training_results,
)

SETS = {"short": texts(4, seed=3), "long": texts(8, seed=4)}


class Wraps(Job):
    def evaluation_loop(self, *arguments, **options):
        self.callback.run.log("around", 1, reduce="sum")
        output = super().evaluation_loop(*arguments, **options)
        self.callback.run.log("around", 10, reduce="sum")
        return output


class Copies(Job):
    def log(self, logs, *arguments):
        logs = dict(logs)
        super().log(logs, *arguments)


class DoesBothTwice(Wraps, Copies):
    def evaluation_loop(self, *arguments, **options):
        return super().evaluation_loop(*arguments, **options)

    def log(self, logs, *arguments):
        super().log({**logs}, *arguments)


class Reporter(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_log(self, args, state, control, logs, **_):
        self.seen.append(dict(logs))

    def on_evaluate(self, args, state, control, metrics, **_):
        self.seen.append(dict(metrics))


def untimed(logs):
    return {
        name: value
        for name, value in logs.items()
        if not name.endswith(("time", "per_second", "around", "epoch", "total_flos"))
    }


def everything_from(kind, folder):
    """Trains, evaluates and predicts. It gives all that a user can see of that, and the batches."""
    reporter = Reporter()
    options = {"eval_strategy": "steps", "eval_steps": 2, "max_steps": 3, "save_strategy": "best"}
    job = kind(folder, others=[reporter], metric_for_best_model="long_token", **options)
    job.eval_dataset = SETS
    job.callback.run.derive("twice", lambda loss: 2 * loss, "loss")
    returned = [job.evaluate(), job.train().metrics, job.predict(SETS["long"]).metrics]
    seen = [*returned, *reporter.seen, *job.state.log_history, job.callback.run.logged_metrics]
    return [*map(untimed, seen), job.state.best_metric], job.batches


@pytest.mark.parametrize(
    ("world_size", "kinds"), [(1, [Wraps, Copies]), (2, [DoesBothTwice])], ids=["1 rank", "2 ranks"]
)
def test_a_subclass_gets_the_results_of_trainer_itself(tmp_path, world_size, kinds):
    def work(rank):
        return {kind.__name__: everything_from(kind, tmp_path / kind.__name__) for kind in every}

    every = [Job, *kinds]
    outcomes = on_ranks(world_size, work)
    batches = [batch for outcome in outcomes for batch in outcome["Job"][1]]
    assert_recorded(tmp_path / "Job", training_results(batches, [2, 3]))
    tokens = [token for text in SETS["long"] for token in text["input_ids"].tolist() if token]
    evaluated, trained, predicted, *_, best = outcomes[0]["Job"][0]
    assert evaluated["eval_long_token"] == predicted["test_token"] == sum(tokens) / len(tokens)
    assert best == sum(tokens) / len(tokens)
    assert trained.items() >= training_results(batches, [2, 3])[3].items()

    for kind in kinds:
        folder = tmp_path / kind.__name__
        for outcome in outcomes:
            assert outcome[kind.__name__][0] == outcome["Job"][0]
        assert untimed(series_in(folder / "run")) == untimed(series_in(tmp_path / "Job/run"))
        if issubclass(kind, Wraps):
            around = {name: v for name, v in series_in(folder / "run").items() if "around" in name}
            each = [(step, 11 * world_size) for step in (0, 2, 3)]
            assert around == {
                "eval_short_around": each,
                "eval_long_around": each,
                "test_around": each[-1:],
            }


def test_a_subclass_may_log_an_evaluation_on_the_first_rank_alone(tmp_path):
    class LogsOnce(Job):  # As the question-answering examples of transformers do.
        def log(self, logs, *arguments):
            if self.args.should_log or "eval_loss" not in logs:
                super().log(logs, *arguments)

    def evaluate(rank):
        job = LogsOnce(tmp_path)
        return job.evaluate(), job.batches

    metrics, batches = zip(*on_ranks(2, evaluate))
    results = evaluation_results(batches[0] + batches[1])
    assert_recorded(tmp_path, results)
    assert all(each.items() >= results[0].items() for each in metrics)


def test_a_wrapper_may_call_trainers_log(tmp_path):
    class Tells(Job):
        def evaluation_loop(self, *arguments, **options):
            self.log({"before": 1})
            output = super().evaluation_loop(*arguments, **options)
            self.log({"after": 2})
            return output

    job = Tells(tmp_path)
    job.evaluate()
    assert (series(tmp_path, "before"), series(tmp_path, "after")) == ([(0, 1)], [(0, 2)])
    assert_recorded(tmp_path, evaluation_results(job.batches))


def test_an_evaluation_without_batches_has_what_its_wrapper_logs(tmp_path):
    job = Wraps(tmp_path)
    assert job.evaluate([])["eval_around"] == job.predict([]).metrics["test_around"] == 11
    assert series(tmp_path, "eval_around") == series(tmp_path, "test_around") == [(0, 11)]


@pytest.mark.parametrize("own_trainer", [False, True], ids=["the same Trainer", "another"])
def test_a_prediction_within_an_evaluation_stays_apart_from_it(tmp_path, own_trainer):
    class Predicts(Job):
        def evaluation_loop(self, loader, description, **options):
            output = super().evaluation_loop(loader, description, **options)
            if description == "Evaluation":
                for _ in range(2):
                    inner.predict(SETS["short"])
                self.callback.run.log("after", 1)
            return output

    job = Predicts(tmp_path)
    folder = tmp_path / "inner" if own_trainer else tmp_path
    inner = Job(folder) if own_trainer else job
    assert job.evaluate().items() >= evaluation_results(job.batches[:4])[0].items()
    count = sum(text["input_ids"].count_nonzero() for text in SETS["short"])
    assert series(folder, "test_tokens") == [(0, count)] * 2
    assert series(tmp_path, "eval_after") == [(0, 1)]


def test_another_callback_may_log_an_evaluations_metrics_again_on_one_rank(tmp_path):
    def evaluate(rank):
        def log_again(state, control):
            if rank == 0:
                job.log({"again_steps_per_second": 1})

        job = Job(tmp_path, others=[Hook(on_evaluate=log_again)])
        job.evaluate()
        return job.batches

    first, second = on_ranks(2, evaluate)
    assert_recorded(tmp_path, evaluation_results(first + second))
    assert series(tmp_path, "again_steps_per_second") == [(0, 1)]
