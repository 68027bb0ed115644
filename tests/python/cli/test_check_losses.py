"""`check` on losses that rise. Each shape is tried at several lengths and levels of noise."""

import json
import math
import random

import pytest

import steptally
from support.program import call, call_json, start, write_table


def falling(x):
    """A language model's loss, where x goes from 0 to 1."""
    return 2.5 + 8 * math.exp(-30 * x)


def after(onset, shape):
    return lambda x: falling(x) + (shape(x - onset) if x >= onset else 0)


def findings(folder, shape, count, noise, name="train/loss"):
    """For each of 20 seeds, the kinds and steps of what is found."""
    columns = {}
    for seed in range(20):
        generator = random.Random(seed)
        columns[f"{seed}/{name}"] = [
            shape(step / count) * generator.lognormvariate(0, noise) for step in range(count)
        ]
    table = write_table(folder / "t.csv", **columns)
    with start("check", table, "--json") as check:
        found = json.load(check.stdout)["problems"]
    return [[(p["kind"], p["step"]) for p in found if p["name"] == name] for name in columns]


SIZES = pytest.mark.parametrize(("count", "noise"), [(40, 0.02), (2000, 0), (5000, 0.15)])


@SIZES
@pytest.mark.parametrize(
    ("shape", "lateness"),
    [
        (after(0.5, lambda _: 8.5), 0),
        (after(0.5, lambda since: 8.5 + 90 * math.exp(-100 * since)), 0),
        (after(0.5, lambda since: min(40 * since, 8.5)), 0.15),
        (after(0.5, lambda since: math.expm1(30 * since)), 0.1),
        (lambda x: 2.5 + 8.5 * (x >= 0.5), 0),
        (lambda x: 2.5 + 20 * max(x - 0.5, 0), 0.15),
    ],
    ids=["jump", "jump after a peak", "climb", "explosion", "flat, jump", "flat, climb"],
)
def test_a_loss_that_stays_up_is_one_divergence(tmp_path, shape, lateness, count, noise):
    for [(kind, step)] in findings(tmp_path, shape, count, noise):
        assert kind == "divergence"
        assert 0.495 <= step / count <= 0.5 + lateness


@pytest.mark.parametrize("count", range(18, 24))
def test_five_validations_that_stay_up_are_a_divergence(tmp_path, count):
    shape = after((count - 5.5) / count, lambda _: 8.5)
    found = findings(tmp_path, shape, count, 0.02, "val/loss")
    assert found == [[("divergence", count - 5)]] * 20


@pytest.mark.parametrize("steps", [10, 30, 100, 500])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_rise_that_fades_is_one_spike(tmp_path, steps, noise):
    shape = after(0.35, lambda since: 8 * math.exp(-since * 5000 / steps))
    for [(kind, step)] in findings(tmp_path, shape, 5000, noise):
        assert kind == "spike"
        assert 0 <= step - 1750 <= steps / 4


@SIZES
@pytest.mark.parametrize(
    "shape",
    [
        falling,
        lambda x: 1 + 40 * x if x < 0.05 else 0.5 + 2.5 * math.exp(-10 * (x - 0.05)),
        lambda x: (0.6 + 2 * math.exp(-20 * x)) / (1 + 2 * (x > 0.4) + 7 * (x > 0.7)),
        lambda x: 0.3 + math.exp(-20 * x) + 0.2 * x,
        lambda x: 2 * math.exp(-40 * x) + 1e-3 * (1.1 + math.sin(40 * x)),
        lambda x: falling(x) + 0.3 * math.cos(math.pi * (4 * x % 1)),
        lambda x: 0.001 + x,
        lambda x: 0 if x < 0.5 else 2,
        lambda x: -1 - 3 * x,
    ],
    ids=[
        "fall",
        "warm-up",
        "drops",
        "overfitting",
        "ripples",
        "restarts",
        "sum",
        "switched-on",
        "negative",
    ],
)
def test_a_healthy_loss_has_not_diverged_and_has_no_slow_spike(tmp_path, shape, count, noise):
    as_a_loss = findings(tmp_path, shape, count, noise)
    assert as_a_loss == findings(tmp_path, shape, count, noise, "other")


@pytest.mark.parametrize("noise", [0.5, 1.5])
def test_heavy_noise_is_no_rise(tmp_path, noise):
    as_a_loss = findings(tmp_path, falling, 5000, noise)
    assert as_a_loss == findings(tmp_path, falling, 5000, noise, "other")


def test_only_losses_diverge(tmp_path):
    losses = [
        "loss",
        "Loss/train",
        "val_loss_epoch",
        "boxLoss",
        "total_loss",
        "eval/ppl",
        "logloss",
        "loss_3d",
        "3D_loss",
    ]
    others = [
        "reward",
        "lr",
        "loss_scale",
        "loss/max_rank",
        "train/value_loss",
        "kl_loss",
        "d_loss",
        "loss_G",
        "train/adv_loss",
        "glossy",
    ]
    with steptally.Run(tmp_path) as run:
        for step in range(300):
            run.log_dict(dict.fromkeys(losses + others, 2.5 if step < 150 else 11))
            run.log("summed_loss", 1000 * (step in (0, 150)), reduce="total")
            run.commit()
    found = call_json("check", tmp_path, status=1)["problems"]
    assert {(each["kind"], each["name"]) for each in found} == {("divergence", n) for n in losses}
    printed = " ".join(call("check", tmp_path, "-m", "loss", status=1).stdout.split())
    assert '"loss" rose from about 2.5 at step 150, and stayed up: it ends near 11' in printed
    call("check", tmp_path, "--ignore", "divergence")


def test_a_divergence_that_was_rolled_back_is_gone(tmp_path):
    with steptally.Run(tmp_path) as run:
        for loss in [2.5] * 100 + [11] * 100:
            run.log("loss", loss)
            run.commit()
        run.rewind(100)
    call("check", tmp_path)


def test_a_spike_long_before_a_divergence_is_still_told(tmp_path):
    loss = [2.5] * 100 + [30] + [2.5] * 399 + [11] * 200
    found = call_json("check", write_table(tmp_path / "t.csv", loss=loss), status=1)["problems"]
    assert [(each["kind"], each["step"]) for each in found] == [("divergence", 500), ("spike", 100)]
