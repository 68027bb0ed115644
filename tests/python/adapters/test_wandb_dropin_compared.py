"""One script under the real W&B SDK and, with its import changed, under steptally.wandb."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import steptally
from support import wandb_sdk
from support.ranks import run_on_ranks
from support.reading import series_in

SCRIPT = """
import argparse, json, random
import numpy as np
import wandb

args = argparse.Namespace(lr=0.1, layers=[8, 4], optimizer={"name": "adam", "beta": 0.9})
run = wandb.init(entity="team", project="digits", name="first", config=args, dir=".")
wandb.config.seed = 7
wandb.config["half"] = True
wandb.config.update({"lr": 0.2}, allow_val_change=True)
wandb.config.setdefaults({"lr": 1.0, "decay": None})
wandb.define_metric("val/*", step_metric="epoch")
wandb.define_metric("acc", summary="max,min,mean")
steps = []

for epoch in range(3):
    wandb.log({"loss": 9.0, "acc": [0.5, 0.75, 0.25][epoch]}, commit=False)
    wandb.log({"loss": np.float32(1 / (epoch + 1)), "by": {"class": {"cat": epoch}}})
    wandb.log({"epoch": epoch, "step": 100 * epoch, "done": epoch == 2, "none": None})
    wandb.log({"val/loss": wandb.config.lr / (epoch + 1)})
wandb.log({})
wandb.log({"big": 2**62 + 1, "one": np.array([3.5]), "few": np.arange(3), "list": [0.5, 2]})
wandb.log({"text": "first"}, commit=False)
wandb.log({"text": "naïve <b>", "many": np.arange(100.0) ** 2})
table = wandb.Table(columns=["word", "score"], data=[["a", 1.5]])
table.add_data("b", 2.5)
table.add_column("fits", [True, False])
pixels = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
wandb.log({
    "table": table,
    "picture": wandb.Image(pixels, caption="ramp"),
    "spread": wandb.Histogram(np.arange(50) % 7, num_bins=5),
    "counted": wandb.Histogram(np_histogram=np.histogram([1, 2, 2, 5], [0, 2, 6])),
}, commit=False)
pixels[:] = 0
table.add_data("c", 0.0, True)
wandb.log({})

# Every mixture of step= and commit=.
choose, step = random.Random(0), run.step
for value in range(400):
    step += choose.choice([-2, 0, 0, 1, 1, 3])
    given = choose.choice([None, step, step])
    wandb.log({choose.choice("xyz"): value}, step=given, commit=choose.choice([None, True, False]))
    if value % 20 == 0:
        steps.append(run.step)

wandb.summary["best"] = 0.875
wandb.run.summary.update({"test": {"f1": 0.5}})
seen = {
    "steps": steps,
    "config": dict(wandb.config),
    "summary": [wandb.summary[name] for name in ("loss", "best", "text", "val/loss")],
    "nested": [wandb.summary["by"]["class"]["cat"], wandb.summary["test"]["f1"]],
    "acc": dict(wandb.summary["acc"]),
    "run": [run.name, run.project, run.entity, run.resumed, run is wandb.run, wandb.init() is run],
}
wandb.log({"last": 1}, step=10_000)
wandb.finish()
seen["after"] = wandb.run
json.dump(seen, open("seen.json", "w"))
json.dump([name for name in vars(wandb) if not isinstance(vars(wandb)[name], type(json))]
          + list(wandb.__all__), open("module.json", "w"))
json.dump(dir(type(run)), open("run.json", "w"))
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    def run_ours(_rank, folder):
        import os
        import warnings

        os.chdir(folder)
        warnings.simplefilter("ignore", steptally.Warning)
        exec(SCRIPT.replace("import wandb", "import steptally.wandb as wandb"), {})

    theirs, ours = tmp_path_factory.mktemp("theirs"), tmp_path_factory.mktemp("ours")
    wandb_sdk.run_script(theirs, SCRIPT)
    run_on_ranks(1, run_ours, ours, init=False)
    return theirs, ours


@pytest.fixture(scope="module")
def theirs(folders):
    [written] = wandb_sdk.read_runs(folders[0])
    return written


@pytest.fixture(scope="module")
def ours(folders):
    return steptally.read(folders[1] / "digits" / "first")


def numbers_in(value, name=""):
    if isinstance(value, (int, float)):
        yield name[1:], value
    elif isinstance(value, list) or (isinstance(value, dict) and "_type" not in value):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers_in(member, f"{name}/{key}")


def logged(theirs, name):
    [found] = [(row["_step"], row[name]) for row in theirs.rows if name in row]
    return found


def test_every_number_is_at_the_step_that_wandb_gives_it(theirs, ours):
    expected = {}
    for row in theirs.rows:
        for name, value in numbers_in(row):
            # The SDK repeats a step metric in each row that needs it.
            if not name.startswith("_") and not (name == "epoch" and "val/loss" in row):
                step = row["epoch"] if name.startswith("val/") else row["_step"]
                name = f"logged/{name}" if name in ("step", "epoch") else name
                expected.setdefault(name, []).append((step, value))
    found = {
        name: each for name, each in series_in(ours.path).items() if not name.startswith("summary/")
    }
    assert found == expected
    assert len(found["x"]) > 20
    assert list(ours["val/loss"].epochs) == [0, 1, 2]


def test_the_script_sees_the_same_steps_config_and_summary(folders):
    theirs, ours = (json.loads((folder / "seen.json").read_text()) for folder in folders)
    assert ours == theirs


def test_the_config_the_summary_and_the_ending_are_kept(theirs, ours):
    assert ours.config == {**theirs.config, "wandb": {"entity": theirs.info["entity"]}}
    for name, value in numbers_in({key: theirs.summary[key] for key in ("best", "test")}):
        assert list(ours[f"summary/{name}"].values) == [value]
    assert list(ours["summary/acc/max"].values) == [0.75]
    assert (theirs.exit_code, ours.status) == (0, "finished")


@pytest.mark.parametrize("name", ["many", "spread", "counted"])
def test_histograms_have_the_same_buckets(theirs, ours, name):
    (step, expected), [found] = logged(theirs, name), ours.histograms[name]
    assert (found["step"], found["edges"]) == (step, expected["bins"])
    assert found["counts"] == expected["values"]


def test_texts_tables_and_images_are_the_same(theirs, ours):
    assert [(each["step"], each["text"]) for each in ours.media["text"]] == [logged(theirs, "text")]

    (step, entry), [table] = logged(theirs, "table"), ours.media["table"]
    expected = json.loads((theirs.files / entry["path"]).read_text())
    assert (table["step"], table["columns"]) == (step, expected["columns"])
    assert table["rows"] == expected["data"]

    (step, entry), [image] = logged(theirs, "picture"), ours.media["picture"]
    assert (image["step"], image["caption"]) == (step, entry["caption"])
    expected = np.asarray(Image.open(theirs.files / entry["path"]))
    assert expected.any()
    assert np.array_equal(Image.open(io.BytesIO(image["data"])), expected)


def test_every_public_name_of_the_sdk_is_there(folders):
    from steptally import wandb

    def lacks(owner, file):
        names = json.loads((folders[0] / file).read_text())
        return [name for name in names if name[0] != "_" and not hasattr(owner, name)]

    with wandb.init(mode="disabled") as run:
        assert lacks(run, "run.json") == []
    assert lacks(wandb, "module.json") == []
