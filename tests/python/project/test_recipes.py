"""The code of docs/recipes.md, as it stands there, on two real ranks."""

import itertools
import math
import os
import re
import time
from fractions import Fraction
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import steptally
from support.ranks import Ranks

PAGE = (Path(__file__).resolve().parents[3] / "docs" / "recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.*?)\n.*?^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
WORDS = 11


@pytest.fixture(scope="module")
def ranks():
    preload = ["accelerate", "torch._dynamo", "torch.distributed.pipelining"]
    with Ranks(2, preload=preload) as ranks:
        yield ranks


def follow(title, folder, **given):
    """Runs a recipe on this rank, and gives its variables."""
    os.chdir(folder)
    code = compile(RECIPES[title], title, "exec")
    if "steptally.Run(" in RECIPES[title]:
        exec(code, given)
        return given
    with steptally.Run("runs/lm") as run:
        exec(code, variables := {"run": run, "F": F, **given})
    return variables


def recorded(folder):
    history = steptally.read(folder / "runs/lm")
    return {name: list(history[name].values) for name in history.names}


def language_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Embedding(WORDS, 4), torch.nn.Linear(4, WORDS))


def batches(count, seed, size=2):
    """Inputs and labels, of which 1 to 6 in a text are not padding."""
    generator = torch.Generator().manual_seed(seed)
    inputs, labels = torch.randint(WORDS, (2, count, size, 6), generator=generator)
    labels[torch.arange(6) >= torch.randint(1, 7, (count, size, 1), generator=generator)] = -100
    return list(zip(inputs, labels))


def token_losses(some_batches):
    """The loss of each token, in doubles and without any averaging."""
    model = language_model().double()
    return [
        -scores[label].item()
        for inputs, labels in some_batches
        for scores, label in zip(model(inputs).log_softmax(-1).flatten(0, 1), labels.flatten())
        if label != -100
    ]


def loss_of(some_batches):
    losses = token_losses(some_batches)
    return math.fsum(losses) / len(losses)


def near(expected):
    return pytest.approx(expected, rel=1e-6)  # The recipes compute in float32.


def cross_entropy(scores, labels):
    return F.cross_entropy(scores.flatten(0, 1), labels.flatten())


def test_every_block_of_the_page_is_a_recipe_with_a_test():
    source = Path(__file__).read_text()
    assert len(RECIPES) == PAGE.count("```python")
    assert [title for title in RECIPES if f'"{title}"' not in source] == []


def test_the_loss_of_a_step_is_that_of_all_its_tokens(ranks, tmp_path):
    data = batches(20, seed=1)  # Ten a rank, so the last step has two micro-batches of the four.
    data[3][1].fill_(-100)

    def train(rank):
        os.environ["ACCELERATE_USE_CPU"] = "true"
        model = language_model()
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        texts = [text for batch in data for text in zip(*batch)]
        loader = torch.utils.data.DataLoader(texts, batch_size=2)
        title = "A token-weighted loss under accumulation"
        follow(title, tmp_path, model=model, optimizer=optimizer, loader=loader)

    ranks.run(train)
    expected = [loss_of(data[start : start + 8]) for start in (0, 8, 16)]
    assert recorded(tmp_path) == {"loss": near(expected)}


def test_tokens_are_totalled_through_a_resume_and_timed_without_the_gap(ranks, tmp_path):
    data = batches(8, seed=2)
    pause = 0.02

    def train(rank, part, checkpoint):
        def train_step(*_):
            time.sleep(pause)
            times.append(time.monotonic())

        times = [time.monotonic()] * 2
        given = {"loader": part[rank::2], "checkpoint": checkpoint, "train_step": train_step}
        saved = follow("Tokens a second, and tokens so far", tmp_path, **given)["checkpoint"]
        times.append(time.monotonic())
        # A window opens after the work of the step before it, and closes before that of the next.
        return saved, [after - before for before, after in zip(times[1:], times[3:])]

    (checkpoint, first), _ = ranks.run(train, data[:4], None)
    time.sleep(10 * pause)
    (_, second), _ = ranks.run(train, data[4:], checkpoint)

    counts = [len(token_losses(data[start : start + 2])) for start in range(0, 8, 2)]
    found = recorded(tmp_path)
    assert found["tokens/total"] == list(itertools.accumulate(counts))
    assert len(found["tokens/rate"]) == 4
    for count, rate, longest in zip(counts, found["tokens/rate"], first + second):
        assert pause <= count / rate <= longest


def test_perplexity_is_that_of_all_tokens(ranks, tmp_path):
    data = batches(5, seed=3)
    ranks.run(
        lambda rank: (
            not follow("Perplexity", tmp_path, model=language_model(), loader=data[rank::2])
        )
    )
    loss = loss_of(data)
    assert recorded(tmp_path) == {"val/loss": near([loss]), "val/ppl": near([math.exp(loss)])}


@pytest.mark.parametrize("shape", [(1, 2), (2, 1)], ids=["replicas", "data parallel"])
def test_tensor_parallel_ranks_count_a_token_once(ranks, tmp_path, shape):
    data, width = batches(4, seed=4), shape[0]

    def train(rank):
        from torch.distributed.device_mesh import init_device_mesh

        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("dp", "tp"))
        model = language_model()
        follow(
            "Tensor-parallel replicas",
            tmp_path,
            mesh=mesh,
            loader=data[mesh["dp"].get_local_rank() :: width],
            train_step=lambda inputs, labels: cross_entropy(model(inputs), labels),
        )

    ranks.run(train)
    steps = [data[start : start + width] for start in range(0, 4, width)]
    assert recorded(tmp_path) == {
        "loss": near([loss_of(step) for step in steps]),
        "tokens": list(itertools.accumulate(len(token_losses(step)) for step in steps)),
    }


def test_the_last_stages_loss_reaches_the_first(ranks, tmp_path):
    data = batches(3, seed=5, size=4)

    def train(rank):
        from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

        stage = PipelineStage(language_model()[rank], rank, 2, torch.device("cpu"))
        schedule = ScheduleGPipe(stage, 2, loss_fn=cross_entropy)
        given = {"stage": stage, "schedule": schedule, "microbatches": 2, "loader": data}
        run = follow("A loss that only the last pipeline stage has", tmp_path, **given)["run"]
        return run.callback_metrics["loss"]

    assert ranks.run(train) == near([loss_of(data[-1:])] * 2)
    assert recorded(tmp_path) == {"loss": near([loss_of([batch]) for batch in data])}


def test_each_class_counts_its_own_samples_once(ranks, tmp_path):
    labels = [0, 0, 1, 0, 2, 1, 0, 1, 2]  # The sampler repeats the first, and rank 1 has no 2.
    guesses = [0, 1, 1, 1, 2, 0, 2, 1, 0]

    def evaluate(rank):
        samples = list(zip(range(9), F.one_hot(torch.tensor(guesses)), labels))
        sampler = torch.utils.data.DistributedSampler(samples, shuffle=False)
        loader = torch.utils.data.DataLoader(samples, batch_size=2, sampler=sampler)
        given = {"classes": ["cat", "dog", "eel"], "model": torch.nn.Identity(), "loader": loader}
        follow("Per-class results", tmp_path, **given)

    ranks.run(evaluate)
    recalls = {"cat": Fraction(1, 4), "dog": Fraction(2, 3), "eel": Fraction(1, 2)}
    assert recorded(tmp_path) == {
        **{f"recall/{name}": [float(recall)] for name, recall in recalls.items()},
        "recall/macro": near([float(sum(recalls.values()) / 3)]),
    }


def test_one_curve_weighs_the_tokens_of_all_loaders_alike(ranks, tmp_path):
    sets = {"wiki": batches(5, seed=6), "code": batches(1, seed=7)}

    def evaluate(rank):
        loaders = {name: data[rank::2] for name, data in sets.items()}
        title = "One curve from several validation loaders"
        follow(title, tmp_path, model=language_model(), loaders=loaders)

    ranks.run(evaluate)
    assert recorded(tmp_path) == {
        **{f"val/{name}/loss": near([loss_of(data)]) for name, data in sets.items()},
        "val/loss": near([loss_of(sets["wiki"] + sets["code"])]),
    }


def test_recomputation_doubles_a_sum_inside_the_block_only(ranks, tmp_path):
    def train(rank):
        x = torch.tensor([[1.0, -1.0, 2.0], [3.0, 4.0, 5.0]][rank], requires_grad=True)
        follow("Activation recomputation", tmp_path, x=x, layer=torch.nn.Linear(3, 2))

    ranks.run(train)
    assert recorded(tmp_path) == {"active/inside": [10], "active/outside": [5]}
