"""A real Trainer with a tiny GPT-2, whose compute_loss logs, and keeps the batches that it saw."""

import math
from fractions import Fraction
from typing import NamedTuple

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

import steptally
from steptally.transformers import Callback
from support.ranks import run_on_ranks

PRELOAD = ["support.trainer"]
LENGTH = 8


class Batch(NamedTuple):
    step: int  # In training, the step that it is part of; in evaluation, the one before it.
    is_training: bool
    tokens: list
    z_loss: float


def texts(count, seed):
    """Of 2 to LENGTH tokens from 1 to 31, padded with 0."""
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(1, 32, (count, LENGTH), generator=generator)
    ids[torch.arange(LENGTH) >= torch.randint(2, LENGTH + 1, (count, 1), generator=generator)] = 0
    return [{"input_ids": row, "labels": row.masked_fill(row == 0, -100)} for row in ids]


def tiny_gpt2(**changes):
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_positions": LENGTH, "n_embd": 8, "n_layer": 1, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(**{**sizes, **changes}, bos_token_id=0, eos_token_id=0))


def arguments(folder, kind=TrainingArguments, **changes):
    usual = {
        "use_cpu": True,
        "disable_tqdm": True,
        "report_to": "none",
        "max_steps": 7,
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "logging_steps": 2,
        "save_strategy": "no",
        "ddp_find_unused_parameters": False,
        "ddp_timeout": 100,
    }
    return kind(str(folder / "checkpoints"), **{**usual, **changes})


def series(folder, name):
    found = steptally.read(folder / "run")[name]
    return list(zip(found.steps, found.values))


def assert_recorded(folder, results):
    for name in next(iter(results.values())):
        expected = [(step, row[name]) for step, row in results.items()]
        assert repr(series(folder, name)) == repr(expected), name


def on_ranks(world_size, function):
    return run_on_ranks(world_size, function, preload=PRELOAD)


class Job(Trainer):
    def __init__(self, folder, *, callback=None, others=(), also=None, **changes):
        self.callback = callback or Callback(folder / "run")
        self.batches = []
        self.also = also  # Called with the job, in compute_loss.
        super().__init__(
            tiny_gpt2(),
            arguments(folder, **changes),
            train_dataset=texts(40, seed=1),
            eval_dataset=texts(8, seed=2),
            callbacks=[self.callback, *others],
        )

    def compute_loss(self, model, inputs, return_outputs=False, **options):
        loss, outputs = super().compute_loss(model, inputs, True, **options)
        real = inputs["input_ids"] != 0
        tokens = inputs["input_ids"][real]
        z_loss = outputs.logits[real].logsumexp(-1).square().mean()
        run = self.callback.run
        run.log("z_loss", z_loss, weight=real.sum())
        run.log("tokens", real.sum(), reduce="total")
        run.log_samples("token", tokens)
        step = self.state.global_step + model.training
        self.batches.append(Batch(step, model.training, tokens.tolist(), z_loss.item()))
        if self.also:
            self.also(self)
        return (loss, outputs) if return_outputs else loss


class Hook(TrainerCallback):
    """`Hook(on_save=f)` calls `f(state, control)` at that event."""

    def __init__(self, **functions):
        for event, function in functions.items():
            setattr(self, event, lambda _, state, control, f=function, **__: f(state, control))


def _means(batches):
    tokens = [token for batch in batches for token in batch.tokens]
    z_loss = sum(Fraction(batch.z_loss) * len(batch.tokens) for batch in batches) / len(tokens)
    return {"z_loss": float(z_loss), "token": sum(tokens) / len(tokens)}


def training_results(batches, log_steps):
    """By step, what the metrics of `Job` must be if Trainer logs at `log_steps`."""
    results = {}
    for before, step in zip([-math.inf, *log_steps], log_steps):
        so_far = [batch for batch in batches if batch.is_training and batch.step <= step]
        window = [batch for batch in so_far if batch.step > before]
        results[step] = {**_means(window), "tokens": sum(len(batch.tokens) for batch in so_far)}
    return results


def evaluation_results(batches, prefix="eval_"):
    results = {}
    for step in sorted({batch.step for batch in batches if not batch.is_training}):
        window = [batch for batch in batches if not batch.is_training and batch.step == step]
        row = {**_means(window), "tokens": sum(len(batch.tokens) for batch in window)}
        results[step] = {prefix + name: value for name, value in row.items()}
    return results
