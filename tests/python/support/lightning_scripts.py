"""Generated Lightning jobs, and all that can be seen of one from outside."""

import math
import random
from dataclasses import dataclass

import numpy as np
import torch
import torchmetrics

from support.lightning import Calls, batches, make_trainer, pl

TRAINING_HOOKS = ["on_train_batch_start", "training_step", "on_train_batch_end"]
TRAINING_HOOKS += [f"on_before_{what}" for what in ("zero_grad", "backward", "optimizer_step")]
TRAINING_HOOKS += ["on_after_backward"]
BATCH_HOOKS = TRAINING_HOOKS + [
    hook.format(stage)
    for stage in ("validation", "test")
    for hook in ("on_{}_batch_start", "{}_step", "on_{}_batch_end")
]
EPOCH_HOOKS = [
    f"on_{stage}_{when}"
    for stage in ("train", "validation", "test")
    for when in ("start", "epoch_start", "epoch_end")
]
SILENT_HOOKS = ["on_fit_start", "on_fit_end", "on_train_end", "on_validation_end", "on_test_end"]
SILENT_HOOKS += ["on_sanity_check_start", "on_sanity_check_end", "teardown"]

VALUES = {
    "float": float,
    "int": lambda x: int(x * 10),
    "bool": lambda x: x > 1,
    "numpy": np.float32,
    "numpy64": np.float64,
    "numpy int": lambda x: np.int16(x * 10),
    "tensor": torch.tensor,
    "matrix": lambda x: torch.tensor([[x]]),
    "gradient": lambda x: torch.tensor(x, requires_grad=True) * 1,
    "double": lambda x: torch.tensor(x, dtype=torch.float64),
    "half": lambda x: torch.tensor(x, dtype=torch.float16),
    "bfloat": lambda x: torch.tensor(x, dtype=torch.bfloat16),
    "long": lambda x: torch.tensor(int(x * 10)),
    "mask": lambda x: torch.tensor(x > 1),
    "mixed": lambda x: torch.tensor(x, dtype=torch.float64) if x > 1.5 else x,
    "nan": lambda x: math.nan if x > 1.8 else x,
}
DICTIONARIES = ("callback_metrics", "logged_metrics", "progress_bar_metrics")


@dataclass
class Call:
    hook: str
    name: str
    kind: str  # One of VALUES, or "metric".
    options: dict
    chance: float
    by: str  # "module", "dict" or "callback".
    gives_batch_size: bool


def random_call(rng, number, synced):
    hook = rng.choice(BATCH_HOOKS * 2 + EPOCH_HOOKS + ["training_step", "validation_step"] * 4)
    choices = {
        "prog_bar": [True],
        "logger": [True, False, None],
        "reduce_fx": ["mean", "avg", "SUM", "min", "max", torch.mean, torch.sum, torch.max, min],
        "enable_graph": [True],
        "sync_dist": [True],
        "rank_zero_only": [] if synced else [True],
        "add_dataloader_idx": [True, False],
    }
    options = {
        key: rng.choice(some) for key, some in choices.items() if some and rng.random() < 0.3
    }
    if synced and rng.random() < 0.7:
        options["sync_dist"] = True
    if hook in BATCH_HOOKS and rng.random() < 0.7:
        options["on_step"], options["on_epoch"] = rng.choice([(1, 1), (1, 1), (1, 0), (0, 1)])
        options.update(on_step=bool(options["on_step"]), on_epoch=bool(options["on_epoch"]))
    name = rng.choice([f"m{number}"] * 3 + ["shared"])
    kinds = [kind for kind in VALUES if not synced or kind not in ("nan", "mixed")]
    kind = rng.choice([*kinds, "metric", "metric"])
    by = rng.choice(["module", "module", "dict", "callback"])
    chance = 1 if synced else rng.choice([1, 1, 0.5])
    return Call(hook, name, kind, options, chance, by, rng.random() < 0.4)


class Script:
    """A job. With `ranks`, it keeps to what stock Lightning gets right on several."""

    def __init__(self, seed, ranks=False):
        rng = random.Random(seed)
        self.seed, self.ranks = seed, ranks
        calls = [random_call(rng, number, ranks) for number in range(rng.randint(4, 12))]
        self.calls = list({(call.hook, call.name): call for call in calls}.values())
        self.looks = rng.choice([1, 1, 0.2, 0.03])  # A look makes Lightning update a dictionary.
        self.train = [rng.randint(1, 4) for _ in range(rng.randint(3, 6))]
        self.loaders = [
            [rng.randint(1, 4) for _ in range(rng.randint(1, 3))]
            for _ in range(rng.choice([1, 1, 2, 3]))
        ]
        self.resumes = not ranks and rng.random() < 0.25
        self.has_logger = rng.random() < 0.9
        self.stops_at = rng.choice([None] * 5 + [4])
        self.options = {
            "max_epochs": 2,
            "log_every_n_steps": rng.choice([1, 2, 3]),
            "accumulate_grad_batches": rng.choice([1, 1, 2]),
            "val_check_interval": rng.choice([None, None, 1, 2]),
            "num_sanity_val_steps": rng.choice([0, 2]),
            "precision": rng.choice(["32-true"] * 5 + ["64-true"]),
        }


class Player:
    """Makes a script's calls, and notes what it sees."""

    def __init__(self, script):
        self.script = script
        self.rng = random.Random(script.seed)
        self.seen = []

    def play(self, hook, actor, trainer, module):
        for number, call in enumerate(self.script.calls):
            is_actor = (call.by == "callback") != (actor is module)
            if call.hook == hook and is_actor and self.rng.random() < call.chance:
                self._log(call, actor, module.metrics[number], trainer)
        if hook == "on_train_batch_end" and trainer.global_step == self.script.stops_at:
            trainer.should_stop = True
        for name in DICTIONARIES:
            if self.rng.random() < self.script.looks and self._is_settled(hook, actor is module):
                self.seen.append((hook, name, describe(getattr(trainer, name))))

    def _is_settled(self, hook, in_module):
        """On several ranks, whether an exchange has followed all that was logged."""
        if not self.script.ranks or hook in SILENT_HOOKS:
            return True
        logged = any(
            c.hook == hook and (in_module or c.by == "callback") for c in self.script.calls
        )
        return hook.endswith(("batch_end", "epoch_end")) and not logged

    def _log(self, call, actor, metric, trainer):
        number = self.rng.uniform(0.1, 2) + trainer.global_rank
        if call.kind == "metric":
            metric(torch.tensor(number))
        value = metric if call.kind == "metric" else VALUES[call.kind](number)
        name, options = call.name, dict(call.options)
        if not options.get("add_dataloader_idx", True) and call.hook not in TRAINING_HOOKS:
            name += f"_{trainer._results.dataloader_idx}"
        if call.gives_batch_size:
            options["batch_size"] = self.rng.randint(1, 9)
        if call.by == "dict":
            actor.log_dict({name: value}, **options)
        else:
            actor.log(name, value, **options)


class Scripted(pl.LightningModule):
    def __init__(self, player):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
        self.metrics = torch.nn.ModuleList(torchmetrics.MeanMetric() for _ in player.script.calls)
        self.player = player

    def training_step(self, batch, batch_idx):
        self.player.play("training_step", self, self.trainer, self)
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Watcher(pl.Callback):
    pass


def _add_hooks(hook):
    def of_module(self, batch=None, batch_idx=None, *rest, dataloader_idx=0, **keywords):
        self.player.play(hook, self, self.trainer, self)

    def of_callback(self, trainer, module, *rest, dataloader_idx=0, **keywords):
        module.player.play(hook, self, trainer, module)

    if hook != "training_step" and hasattr(pl.LightningModule, hook):
        setattr(Scripted, hook, of_module)
    if hasattr(pl.Callback, hook):
        setattr(Watcher, hook, of_callback)


for _hook in BATCH_HOOKS + EPOCH_HOOKS + SILENT_HOOKS:
    _add_hooks(_hook)


class Recorded(Calls):
    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def log_metrics(self, metrics, step=None):
        self.seen.append(("log_metrics", (type(step), step), describe(metrics)))

    def save(self):
        self.seen.append(("save", None, []))


def describe(dictionary):
    """Each item's name, type and number, in order."""
    return [
        (
            name,
            (type(v), v.dtype, v.shape, v.requires_grad) if torch.is_tensor(v) else type(v),
            float(v),
        )
        for name, v in dictionary.items()
    ]


def observe(script, engine, folder=None, build=make_trainer):
    """Runs fit, validate and test, and gives all that was seen."""
    player = Player(script)
    model = Scripted(player)
    loaders = [batches(*sizes) for sizes in script.loaders]

    def trainer_with(*callbacks, **options):
        logger = script.has_logger and Recorded(player.seen)
        return build(Watcher(), engine, *callbacks, logger=logger, **{**script.options, **options})

    checkpoint = None
    if script.resumes:
        saver = pl.callbacks.ModelCheckpoint(folder, every_n_train_steps=2)
        trainer_with(saver, max_steps=3).fit(model, batches(*script.train), loaders)
        checkpoint = saver.best_model_path
        if checkpoint:  # With its open windows, the engine would rightly differ from stock.
            saved = torch.load(checkpoint, weights_only=True)
            saved.pop("steptally", None)
            torch.save(saved, checkpoint)
    trainer = trainer_with()
    trainer.fit(model, batches(*script.train), loaders, ckpt_path=checkpoint)
    for run in (lambda *_, **__: [], trainer.validate, trainer.test):
        outputs = run(model, loaders, verbose=False)
        player.seen += [("outputs", None, describe(each)) for each in outputs]
        player.seen += [("after", name, describe(getattr(trainer, name))) for name in DICTIONARIES]
    return player.seen


def assert_same(ours, stock, ordered=True):
    for place, (mine, theirs) in enumerate(zip(ours, stock)):
        found, expected = (each[2] if ordered else sorted(each[2]) for each in (mine, theirs))
        where = f"at {place}, {theirs[:2]}:\n  ours:  {found}\n  stock: {expected}"
        assert mine[:2] == theirs[:2], f"{mine[:2]} {where}"
        assert [item[:2] for item in found] == [item[:2] for item in expected], where
        values = [[item[2] for item in each] for each in (found, expected)]
        assert np.allclose(*values, rtol=2e-6, atol=0, equal_nan=True), where
    assert len(ours) == len(stock)
