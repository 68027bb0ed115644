"""A script that has switched, and has W&B as a sink, gives W&B the run that it gave it before."""

import shutil

import pytest

from support import program, wandb_sdk

SCRIPT = """
import time
from pathlib import Path
import wandb

run = wandb.init(
    entity="team", project="digits", id="abc123", name="first/try", group="seeds",
    job_type="train", tags=["a", "b"], notes="Why.",
)
wandb.log({"loss": 0.5})
while not list(Path().glob("wandb/*/*.wandb")):  # So the next tag is a change.
    time.sleep(0.05)
run.tags += ("late",)
wandb.summary["best"] = 0.25
wandb.finish()
"""
SWITCHED = SCRIPT.replace("import wandb", "import steptally.wandb as wandb")
VARIABLES = {"WANDB_ENTITY": "me", "WANDB_NAME": "other", "WANDB_RUN_ID": "other"}
FIELDS = "entity", "project", "run_id", "display_name", "run_group", "job_type", "tags", "notes"


def seen(written):
    return {field: written.of("run")[-1][field] for field in FIELDS}, written.summary["best"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for name, script in ("theirs", SCRIPT), ("ours", SWITCHED):
        (root / name).mkdir()
        wandb_sdk.run_script(root / name, script, STEPTALLY_SINKS="wandb", **VARIABLES)
    shutil.copytree(root / "ours/runs", root / "later/runs", ignore=lambda *_: [".sinks"])
    sync = program.PROGRAM, "sync", "runs/digits/first_try", "--to", "wandb"
    wandb_sdk.call(root / "later", *sync, WANDB_ENTITY="corrected")
    return {run.path.relative_to(root).parts[0]: seen(run) for run in wandb_sdk.read_runs(root)}


def test_the_sink_passes_on_what_init_and_the_summary_were_given(runs):
    assert runs["ours"] == runs["theirs"]
    assert runs["ours"][0]["tags"] == ["a", "b", "late"]


def test_sync_does_too_and_its_variable_corrects_the_team(runs):
    labels, best = runs["theirs"]
    assert runs["later"] == ({**labels, "entity": "corrected"}, best)
