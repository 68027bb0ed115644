"""steptally.transformers.Callback, in a real Trainer on one and two ranks."""

import dataclasses
import json
import math
import os
import shutil
import signal
import sys
import threading
import time
import warnings

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import Trainer, TrainingArguments

import steptally
from steptally.transformers import Callback
from support import device
from support.ranks import Died, Ranks
from support.reading import notes
from support.recorder import Recorder
from support.trainer import (
    PRELOAD,
    Hook,
    Job,
    arguments,
    assert_recorded,
    evaluation_results,
    on_ranks,
    series,
    texts,
    tiny_gpt2,
    training_results,
)

EVALUATING = {"eval_strategy": "steps", "eval_steps": 3}
SAVING = {"save_strategy": "steps", "save_steps": 3}


def steps(folder, name):
    return [step for step, _ in series(folder, name)]


def checkpoint(folder, step):
    return str(folder / "checkpoints" / f"checkpoint-{step}")


def fail_at(step):
    def fail(job):
        if job.state.global_step + 1 == step:
            raise MemoryError("out of memory")

    return fail


@pytest.fixture(scope="module", params=[1, 2], ids=["one rank", "two ranks"])
def trained(request, tmp_path_factory):
    """Seven steps, with logs at 2, 4 and 6, and evaluations at 3, 6 and 7."""
    folder = tmp_path_factory.mktemp("trained")

    def train(rank):
        os.environ["TENSORBOARD_LOGGING_DIR"] = str(folder / "theirs")
        job = Job(
            folder, **EVALUATING, report_to="tensorboard", include_num_input_tokens_seen="all"
        )
        job.callback.run.derive("ppl", math.exp, "loss")
        job.train()
        return job.batches, job.state.log_history, job.callback.run.callback_metrics

    batches, histories, views = zip(*on_ranks(request.param, train))
    return folder, [batch for own in batches for batch in own], histories, views


def test_metrics_are_reduced_over_micro_batches_and_ranks_up_to_the_next_log(trained):
    folder, batches, *_ = trained
    assert_recorded(folder, training_results(batches, [2, 4, 6, 7]))


def test_each_evaluation_has_windows_and_totals_of_its_own(trained):
    folder, batches, *_ = trained
    results = evaluation_results(batches)
    assert list(results) == [3, 6, 7]
    assert_recorded(folder, results)


def test_the_run_holds_exactly_what_trainers_history_does(trained):
    folder, _, histories, _ = trained
    names = {name for logs in histories[0] for name in logs} - {"step", "epoch"}
    assert set(steptally.read(folder / "run").names) == names
    assert names >= {"loss", "num_input_tokens_seen", "eval_loss", "train_loss", "z_loss"}
    for name in names:
        expected = [(logs["step"], logs[name]) for logs in histories[0] if name in logs]
        assert repr(series(folder, name)) == repr(expected), name


def test_every_rank_has_the_results_in_its_history_and_its_view(trained):
    _, batches, histories, views = trained
    results = training_results(batches, [2, 4, 6, 7])
    for history, view in zip(histories, views):
        found = {logs["step"]: logs["z_loss"] for logs in history if "z_loss" in logs}
        assert found == {step: row["z_loss"] for step, row in results.items()}
        assert view.items() >= {**results[7], **evaluation_results(batches)[7]}.items()


def test_the_results_reach_trainers_own_reporter(trained):
    folder, batches, *_ = trained
    events = EventAccumulator(str(folder / "theirs")).Reload()
    for tag, name, results in [
        ("train/token", "token", training_results(batches, [2, 4, 6, 7])),
        ("eval/token", "eval_token", evaluation_results(batches)),
    ]:
        found = [(event.step, event.value) for event in events.Scalars(tag)]
        assert found == [(step, pytest.approx(row[name])) for step, row in results.items()]


def test_a_series_derives_from_trainers_own_in_training_and_evaluation(trained):
    folder = trained[0]
    for prefix in ("", "eval_"):
        expected = [(step, math.exp(loss)) for step, loss in series(folder, prefix + "loss")]
        assert series(folder, prefix + "ppl") == expected


@pytest.mark.parametrize("world_size", [2, 1, 3])
def test_a_killed_job_resumes_with_each_step_once_and_its_windows_and_totals(tmp_path, world_size):
    def die_in_step_6(job):
        if job.state.global_step == 5:
            torch.save(job.batches, tmp_path / f"batches-{job.args.process_index}")
            torch.distributed.barrier()
            os.kill(os.getpid(), signal.SIGKILL)

    def begin(rank):
        Job(tmp_path, **SAVING, **EVALUATING, also=die_in_step_6).train()

    def resume(rank):
        options = {"eval_on_start": True, "restore_callback_states_from_checkpoint": True}
        job = Job(tmp_path, **SAVING, **EVALUATING, **options)
        job.train(resume_from_checkpoint=True)
        return [batch for batch in job.batches if batch.step > 3]

    with Ranks(2, preload=PRELOAD) as ranks:
        ranks.start(begin)
        assert [ranks.outcome(rank) for rank in range(2)] == [Died, Died]
    assert steps(tmp_path, "loss") == [2, 4]
    before = [torch.load(file, weights_only=False) for file in tmp_path.glob("batches-*")]
    batches = [batch for own in before for batch in own if batch.step <= 3]
    batches += [batch for own in on_ranks(world_size, resume) for batch in own]

    assert steps(tmp_path, "loss") == [2, 4, 6]
    assert_recorded(tmp_path, training_results(batches, [2, 4, 6, 7]))
    assert_recorded(tmp_path, evaluation_results(batches))


def test_one_rank_alone_may_log_to_the_run_or_to_trainer(tmp_path):
    def log_alone(job):
        if job.args.process_index == 1:
            job.callback.run.log("second", 1, reduce="sum")
        elif job.model.training:
            job.log({"loss": -1, "count": 2**60 + 1})

    def train(rank):
        job = Job(tmp_path, also=log_alone, max_steps=2)
        job.train()
        metrics = job.evaluate()
        if rank == 0:
            job.log({"again_" + name: value for name, value in metrics.items()})
        return job.batches

    first, second = on_ranks(2, train)
    assert series(tmp_path, "count") == [(step, 2**60 + 1) for step in (0, 0, 1, 1)]
    assert (series(tmp_path, "second"), series(tmp_path, "eval_second")) == ([(2, 4)], [(2, 2)])
    assert series(tmp_path, "again_eval_token") == series(tmp_path, "eval_token")
    assert_recorded(tmp_path, training_results(first + second, [2]))


def test_every_rank_raises_if_the_folder_is_unusable(tmp_path):
    (tmp_path / "run").write_text("a file")

    def train(rank):
        with pytest.raises((steptally.Error, OSError)) as caught:
            Job(tmp_path).train()
        return str(caught.value)

    first, second = on_ranks(2, train)
    assert str(tmp_path / "run") in first
    assert "rank 0 cannot open" in second


def test_an_uncaught_exception_marks_the_run_failed_and_keeps_its_rows(tmp_path):
    def train(rank):
        try:
            Job(tmp_path, also=fail_at(4)).train()
        except MemoryError as error:
            sys.last_value = error  # As the interpreter does on its way out.

    with Ranks(2, preload=PRELOAD) as ranks:
        ranks.run(train)
        assert ranks.exit_codes() == [0, 0]
    assert steps(tmp_path, "token") == [2]
    assert "MemoryError: out of memory" in notes(steptally.read(tmp_path / "run"))


@pytest.mark.parametrize("same_trainer", [True, False])
def test_training_resumes_in_the_process_in_which_it_raised(tmp_path, same_trainer):
    job = Job(tmp_path, **SAVING, also=fail_at(6))
    with pytest.raises(MemoryError):
        job.train()
    batches = [batch for batch in job.batches if batch.step <= 3]
    again = job if same_trainer else Job(tmp_path, **SAVING)
    again.also, again.batches = None, []
    again.train(resume_from_checkpoint=True)
    assert_recorded(tmp_path, training_results(batches + again.batches, [2, 4, 6, 7]))


@pytest.mark.parametrize(
    "options",
    [
        {"save_strategy": "steps", "save_steps": 2},
        {"save_strategy": "best", "metric_for_best_model": "token", **EVALUATING},
        {"others": [Hook(on_step_end=lambda _, control: setattr(control, "should_save", True))]},
    ],
    ids=["at a log", "for the best of our metrics", "asked for by a later callback"],
)
def test_any_kind_of_checkpoint_resumes_with_its_own_step_once(tmp_path, options):
    step = 2 if "save_steps" in options else 3
    job = Job(tmp_path, **options)
    job.train()
    again = Job(tmp_path, **options)
    again.train(checkpoint(tmp_path, step))
    batches = [batch for batch in job.batches if batch.step <= step] + again.batches
    assert_recorded(tmp_path, training_results(batches, [2, 4, 6, 7]))
    assert (steps(tmp_path, "loss"), steps(tmp_path, "train_loss")) == ([2, 4, 6], [7])


def test_an_unannounced_checkpoint_resumes_as_of_the_last_log_and_says_so(tmp_path):
    def save(state, control):
        if state.global_step == 3:
            job._save_checkpoint(job.model, None)  # As enable_jit_checkpoint does on SIGTERM.

    job = Job(tmp_path, others=[Hook(on_step_end=save)])
    job.train()
    again = Job(tmp_path)
    with pytest.warns(steptally.Warning, match="lack what was logged after step 2"):
        again.train(checkpoint(tmp_path, 3))
    batches = [batch for batch in job.batches if batch.step <= 2] + again.batches
    assert_recorded(tmp_path, training_results(batches, [2, 4, 6, 7]))


def test_a_checkpoint_without_our_state_supersedes_by_its_step(tmp_path):
    Job(tmp_path, save_strategy="steps", save_steps=4).train()
    file = tmp_path / "checkpoints/checkpoint-4/trainer_state.json"
    state = json.loads(file.read_text())
    del state["stateful_callbacks"]["steptally"]
    file.write_text(json.dumps(state))
    Job(tmp_path).train(checkpoint(tmp_path, 4))
    assert steps(tmp_path, "loss") == [2, 4, 6]


def test_a_new_folder_continues_the_totals_however_often_it_is_resumed(tmp_path):
    job = Job(tmp_path, **SAVING)
    job.train()
    for _ in range(2):
        again = Job(tmp_path / "new")
        again.train(checkpoint(tmp_path, 3))
    results = training_results(job.batches[:6] + again.batches, [2, 4, 6, 7])
    del results[2]
    assert_recorded(tmp_path / "new", results)


def steps_of_events(folder, kind, name=None):
    events = steptally.read(folder / "run").events
    return [each["step"] for each in events if (each["kind"], each.get("name")) == (kind, name)]


def test_a_backup_that_missed_a_resume_tells_of_the_gap_and_repeats_no_step(tmp_path):
    saving = {"save_strategy": "steps", "save_steps": 2}
    Job(tmp_path, **saving, max_steps=2).train()
    shutil.copytree(tmp_path / "run", tmp_path / "backup")
    Job(tmp_path, **saving).train(checkpoint(tmp_path, 2))
    shutil.rmtree(tmp_path / "run")
    (tmp_path / "backup").rename(tmp_path / "run")
    for _ in range(2):
        with pytest.warns(steptally.Warning, match="newer than the run log"):
            Job(tmp_path).train(checkpoint(tmp_path, 4))
    assert steps(tmp_path, "loss") == [2, 6]


def test_new_arguments_and_a_second_nan_are_told_at_their_steps(tmp_path):
    def log_nan(job):
        job.callback.run.log("odd", math.nan if job.state.global_step >= 3 else 1.0)

    for seed, start in (1, None), (2, checkpoint(tmp_path, 2)):
        with pytest.warns(steptally.Warning, match='"odd" was NaN'):
            Job(tmp_path, save_strategy="steps", save_steps=2, also=log_nan, seed=seed).train(start)
    assert steps_of_events(tmp_path, "nonfinite", "odd") == [4, 4]
    assert steps_of_events(tmp_path, "config", "seed") == [3]


def test_a_second_training_follows_the_first_from_step_0(tmp_path):
    job = Job(tmp_path, callback=Callback(tmp_path / "run", resume=False), max_steps=3)
    totals = []
    for _ in range(2):
        job.batches = []
        job.train()
        totals += [(s, row["tokens"]) for s, row in training_results(job.batches, [2, 3]).items()]
    assert series(tmp_path, "tokens") == totals


def test_a_callback_takes_a_new_folder_once(tmp_path):
    steptally.Run(tmp_path / "run").close()
    callback = Callback(tmp_path / "run", resume="new", config={"note": 1})
    job = Job(tmp_path, callback=callback, max_steps=2)
    for _ in range(2):
        job.train()
        assert (callback.run.dir, callback.run.config["note"]) == (str(tmp_path / "run-2"), 1)
    assert (tmp_path / "run-2" / "run.tally").read_bytes()[16:48].decode() == callback.run.id


def test_at_most_100_000_calls_wait_for_a_trainer(tmp_path):
    job = Job(tmp_path, max_steps=1)
    for _ in range(100_000):
        job.callback.run.log("early", 1, reduce="sum")
    with pytest.raises(steptally.Error, match=r"100,000 calls are waiting.*pass the callback"):
        job.callback.run.log("early", 1, reduce="sum")
    job.train()
    assert series(tmp_path, "early") == [(1, 100_000)]


def test_evaluation_and_prediction_work_before_and_after_training(tmp_path):
    sink = Recorder()
    job = Job(tmp_path, callback=Callback(tmp_path / "run", sinks=["csv", sink]), max_steps=2)
    before = job.evaluate()
    assert sink.status == "success"
    job.train()
    after = job.evaluate()
    results = evaluation_results(job.batches)
    assert before.items() >= results[0].items()
    assert after.items() >= results[2].items()
    assert_recorded(tmp_path, results)
    assert_recorded(tmp_path, training_results(job.batches, [2]))
    assert sink.series("eval_token") == series(tmp_path, "eval_token")

    job.batches = []
    predicted = job.predict(texts(6, seed=3)).metrics
    results = evaluation_results(job.batches, "test_")
    assert predicted.items() >= results[2].items()
    assert_recorded(tmp_path, results)
    assert "test_token" in (tmp_path / "run/metrics.csv").read_text()


def test_several_evaluation_sets_and_a_prediction_in_mid_training_stay_apart(tmp_path):
    sets = {"short": texts(2, seed=3), "long": texts(6, seed=4), "test": texts(4, seed=5)}

    def predict(state, control):
        if state.global_step == 1:
            job.predict(sets["test"])
            job.callback.run.log("after", 1)

    job = Job(tmp_path, **EVALUATING, others=[Hook(on_step_end=predict)], max_steps=3)
    job.eval_dataset = {name: sets[name] for name in ("short", "long")}
    job.train()
    for prefix, step in [("eval_short", 3), ("eval_long", 3), ("test", 1)]:
        count = sum(text["input_ids"].count_nonzero() for text in sets[prefix.split("_")[-1]])
        assert series(tmp_path, prefix + "_tokens") == [(step, count)]
    assert series(tmp_path, "after") == [(2, 1.0)]
    assert_recorded(tmp_path, training_results(job.batches, [2, 3]))


def test_an_evaluation_that_raised_leaves_nothing_to_the_next(tmp_path):
    def fail(job):
        if len(job.batches) == count:
            raise MemoryError

    job = Job(tmp_path, also=fail)
    for count in (1, 3, 1):  # noqa: B007
        job.batches = []
        with pytest.raises(MemoryError):
            job.evaluate()
    job.also, job.batches = None, []
    job.evaluate()
    assert_recorded(tmp_path, evaluation_results(job.batches))


def test_an_evaluation_after_a_training_that_raised_stands_alone(tmp_path):
    sink = Recorder()
    job = Job(tmp_path, callback=Callback(tmp_path / "run", sinks=[sink]), also=fail_at(4))
    with pytest.raises(MemoryError):
        job.train()
    job.also = None
    job.evaluate()
    assert_recorded(tmp_path, evaluation_results(job.batches))
    assert_recorded(tmp_path, training_results(job.batches, [2]))
    assert "did not reach its end" in notes(steptally.read(tmp_path / "run"))
    assert sink.status == "success"


def test_what_other_callbacks_log_at_an_evaluation_is_part_of_it(tmp_path):
    hook = Hook(on_evaluate=lambda *_: job.callback.run.log("bleu", 0.25))
    job = Job(tmp_path, **EVALUATING, others=[hook], max_steps=4)
    job.train()
    assert series(tmp_path, "eval_bleu") == [(3, 0.25), (4, 0.25)]


def test_a_callback_may_be_added_late_and_removed(tmp_path):
    job = Job(tmp_path, max_steps=2)
    job.remove_callback(job.callback)
    job.log({"unseen": 1})
    job.callback = Callback(tmp_path / "late" / "run")
    job.add_callback(job.callback)
    job.evaluate()
    assert_recorded(tmp_path / "late", evaluation_results(job.batches))
    assert not (tmp_path / "run").exists()


def test_logs_by_epoch_have_the_whole_epoch(tmp_path):
    job = Job(tmp_path, logging_strategy="epoch", max_steps=-1, num_train_epochs=2)
    job.train()
    assert_recorded(tmp_path, training_results(job.batches, [10, 20]))
    assert list(steptally.read(tmp_path / "run")["loss"].epochs) == [1, 2]


def test_steps_are_exact_beyond_what_a_double_holds(tmp_path):
    job = Job(tmp_path)
    job.state.global_step = 2**53 + 1
    job.evaluate()
    assert steps(tmp_path, "eval_loss") == [2**53 + 1]


def test_trainer_keeps_its_names_and_unlogged_metrics_stay_in_the_view(tmp_path):
    def log(job):
        job.callback.run.log("loss", 0.5)
        job.callback.run.log("hidden", 3, logger=False)

    job = Job(tmp_path, **EVALUATING, also=log, max_steps=3)
    job.callback.run.derive("ratio", lambda a, b: a / b, "custom/loss", "hidden")
    job.train()
    assert series(tmp_path, "loss") == [(2, job.state.log_history[0]["loss"])] != [(2, 0.5)]
    assert series(tmp_path, "custom/loss") == [(2, 0.5), (3, 0.5)]
    assert series(tmp_path, "eval_custom/loss") == [(3, 0.5)]
    assert series(tmp_path, "eval_ratio") == [(3, 0.5 / 3)]
    assert "hidden" not in steptally.read(tmp_path / "run").names
    assert job.callback.run.callback_metrics["hidden"] == 3


def test_a_log_that_is_not_a_number_is_left_out_with_one_warning(tmp_path):
    job = Job(tmp_path)
    with pytest.warns(steptally.Warning, match="sample") as caught:
        for _ in range(2):
            job.log({"sample": "some text", "nested": {"score": 1}})
    assert len(caught) == 1
    assert series(tmp_path, "nested/score") == [(0, 1), (0, 1)]


def test_a_nan_on_one_rank_is_written_and_raises_on_all(tmp_path):
    def log(job):
        value = math.nan if job.args.process_index else 1
        job.callback.run.log("risky", value, nonfinite="raise")

    def train(rank):
        job = Job(tmp_path, also=log)
        job.callback.run.derive("twice", lambda risky: 2 * risky, "risky")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", steptally.Warning)
            with pytest.raises(steptally.NonFiniteError, match="rank 1"):
                job.train()
        return [str(each.message) for each in caught if each.category is steptally.Warning]

    told = on_ranks(2, train)[0]
    assert repr(series(tmp_path, "risky")) == "[(2, nan)]"
    assert told == ['"risky" was NaN at step 2 on rank 1']


def test_misuse_is_refused_with_what_to_do(tmp_path):
    callback = Callback(tmp_path)
    with pytest.raises(ValueError, match='logging_strategy="epoch"'):
        callback.run.log("acc", 1, on_epoch=True)
    with pytest.raises(ValueError, match="one steptally callback"):
        Job(tmp_path, others=[callback])


def test_a_device_is_waited_for_only_when_trainer_logs(tmp_path):
    waits = []
    hook = Hook(on_step_begin=lambda *_: waits.append(device.waits() - start))
    job = Job(tmp_path, others=[hook], logging_steps=3)
    job.also = lambda job: job.callback.run.log("far", device.on_device(2.0))
    start = device.waits()
    job.train()
    assert waits == [0, 0, 0, 1, 1, 1, 2]
    assert series(tmp_path, "far") == [(3, 2.0), (6, 2.0), (7, 2.0)]


@pytest.mark.filterwarnings("error:Dynamo does not know")
def test_a_compiled_model_may_log_from_inside(tmp_path):
    def count(module, inputs):
        job.callback.run.log("texts", len(inputs[0]), reduce="sum")

    job = Job(tmp_path, **EVALUATING, max_steps=3)
    job.model.lm_head.register_forward_pre_hook(count)
    job.model.lm_head.compile(backend="eager")
    job.train()
    assert series(tmp_path, "texts") == [(2, 8), (3, 4)]
    assert series(tmp_path, "eval_texts") == [(3, 8)]


def test_an_evaluations_rate_counts_no_time_from_before_it(tmp_path):
    times = []

    def pause(state, control):
        time.sleep(0.2)
        times.append(time.monotonic())

    hook = Hook(on_optimizer_step=pause, on_evaluate=lambda *_: times.append(time.monotonic()))
    job = Job(tmp_path, **EVALUATING, others=[hook], max_steps=1)
    job.also = lambda job: job.callback.run.log("batches", 1, reduce="rate")
    job.train()
    assert series(tmp_path, "eval_batches")[0][1] >= 4 / (times[1] - times[0])


@dataclasses.dataclass
class Storage:
    bucket: str = "models"
    secretAccessKey: str = "SECRET"


@dataclasses.dataclass
class RicherArguments(TrainingArguments):
    eos_token: str = "</s>"
    max_new_tokens: int = 5
    extra: dict = dataclasses.field(default_factory=dict)


def test_the_config_has_the_arguments_without_their_secrets(tmp_path):
    extra = {
        "token": "SECRET",
        "text_key": "content",
        "loss_per_token": True,
        "env": {"WANDB_API_KEY": "SECRET", "HF_TOKEN": "SECRET", "TOKENIZERS_PARALLELISM": "0"},
        "stores": [Storage(), {"db_password": 1234, "headers": {"Authorization": "SECRET"}}],
        "uri": "postgresql://me:SECRET@db/runs?password=SECRET&ssl=1",
        "argv": ["--hub_token", "SECRET", "--sort_key", "size"],
        "command": "login hf_" + "SECRET" * 6,
        "client": threading.Thread(name="api_key='SECRET'"),
    }
    extra["itself"] = extra
    args = arguments(tmp_path, RicherArguments, hub_token="SECRET", extra=extra)
    callback = Callback(tmp_path / "run", config={"data": "tiny"})
    Trainer(tiny_gpt2(), args, callbacks=[callback]).evaluate(texts(2, seed=1))

    assert b"SECRET" not in (tmp_path / "run/run.tally").read_bytes()
    config = steptally.read(tmp_path / "run").config
    assert "hub_token" not in config
    harmless = {"average_tokens_across_devices": True, "eos_token": "</s>", "max_new_tokens": 5}
    harmless.update(data="tiny", lr_scheduler_type="linear", include_num_input_tokens_seen="no")
    assert {name: config[name] for name in harmless} == harmless
    assert config["extra"].pop("client").startswith("<Thread(api_key=***")
    assert config["extra"] == {
        "text_key": "content",
        "loss_per_token": True,
        "env": {"TOKENIZERS_PARALLELISM": "0"},
        "stores": [{"bucket": "models"}, {"headers": {}}],
        "uri": "postgresql://***@db/runs?password=***&ssl=1",
        "argv": ["--hub_token", "***", "--sort_key", "size"],
        "command": "login ***",
        "itself": "...",
    }
    assert args.extra["token"] == "SECRET"


def test_a_threads_value_keeps_its_window_while_the_callback_logs_its_own(tmp_path):
    is_converting, may_finish = threading.Event(), threading.Event()

    class Slow:
        def __float__(self):
            is_converting.set()
            may_finish.wait()
            return 7.0

    thread = threading.Thread(target=lambda: job.callback.run.log("slow", Slow()))

    def start(job):
        thread.start()
        is_converting.wait()

    def finish(*_):
        may_finish.set()
        thread.join()

    job = Job(tmp_path, also=start, others=[Hook(on_step_end=finish)], max_steps=1)
    job.args.gradient_accumulation_steps = 1
    job.train()
    assert series(tmp_path, "slow") == [(1, 7.0)]
