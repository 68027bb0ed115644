"""The trainers of sentence-transformers and TRL, on tiny models that are made here."""

import math

from datasets import Dataset, DatasetDict
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.evaluation import SentenceEvaluator
from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.experimental.orpo import ORPOConfig, ORPOTrainer

from support.trainer import arguments, tiny_gpt2

WORDS = ["<end>", *"abcdefgh"]
OPTIONS = {
    "max_steps": 4,
    "eval_strategy": "steps",
    "eval_steps": 2,
    "save_strategy": "best",
    "metric_for_best_model": "long_batches",
    "bf16": False,
}


def tokenizer():
    made = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, WORDS[0]))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    return made


def data(*columns, **constants):
    """The training set and the evaluation sets, as a trainer's arguments."""

    def rows(count):
        texts = {
            column: [f" {WORDS[1 + row % 8]} {WORDS[1 + shift]}" for row in range(count)]
            for shift, column in enumerate(columns)
        }
        return Dataset.from_dict({**texts, **{k: [v] * count for k, v in constants.items()}})

    sets = DatasetDict(short=rows(4), long=rows(8))
    return {"train_dataset": rows(32), "eval_dataset": sets}


class Evaluator(SentenceEvaluator):
    """The trainer calls it after Trainer's evaluation loop, within its own."""

    def __init__(self, run):
        super().__init__()
        self.run = run

    def __call__(self, model, **_):
        self.run.log("judged", 0.25)
        return {"score": 0.5}


def sentence_trainer(folder, callback, **given):
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer(), embedding_dim=4)])
    usual = {
        "args": arguments(folder, SentenceTransformerTrainingArguments, **OPTIONS),
        **data("first", "second", score=0.5),
    }
    return SentenceTransformerTrainer(
        model,
        loss=CosineSimilarityLoss(model),
        evaluator=Evaluator(callback.run),
        callbacks=[callback],
        **{**usual, **given},
    )


def evaluator_trainer(folder, callback):
    options = {**OPTIONS, "metric_for_best_model": "judged"}
    args = arguments(folder, SentenceTransformerTrainingArguments, **options)
    return sentence_trainer(folder, callback, args=args, eval_dataset=None)


def fast_tokenizer():
    ends = dict.fromkeys(["bos_token", "eos_token", "pad_token"], WORDS[0])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer(), **ends)


def trl_trainer(kind, config, columns, folder, callback, **options):
    return kind(
        tiny_gpt2(n_positions=16),
        args=arguments(folder, config, max_length=16, **OPTIONS, **options),
        processing_class=fast_tokenizer(),
        callbacks=[callback],
        **data(*columns),
    )


def sft_trainer(folder, callback):
    return trl_trainer(SFTTrainer, SFTConfig, ["text"], folder, callback)


def orpo_trainer(folder, callback):
    columns = ["prompt", "chosen", "rejected"]
    options = {"remove_unused_columns": False}
    return trl_trainer(ORPOTrainer, ORPOConfig, columns, folder, callback, **options)


def grpo_trainer(folder, callback, reward):
    options = {"max_steps": 4, "num_generations": 2, "max_completion_length": 8, "bf16": False}
    return GRPOTrainer(
        tiny_gpt2(n_positions=16),
        reward,
        arguments(folder, GRPOConfig, **options),
        train_dataset=data("prompt")["train_dataset"],
        processing_class=fast_tokenizer(),
        callbacks=[callback],
    )


def count_batches(trainer, run):
    """Logs from the trainer's steps, and makes the last rank's third training loss NaN."""
    training_step, prediction_step, calls = trainer.training_step, trainer.prediction_step, []

    def train(*arguments):
        calls.append(run.log("batches", 1, reduce="sum"))
        is_spoiled = len(calls) == 3 and trainer.args.process_index == trainer.args.world_size - 1
        return training_step(*arguments) + (math.nan if is_spoiled else 0)

    def predict(*arguments, **options):
        run.log("batches", 1, reduce="sum")
        return prediction_step(*arguments, **options)

    trainer.training_step, trainer.prediction_step = train, predict
