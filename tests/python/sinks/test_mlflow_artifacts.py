"""Histograms, text, tables and images become files of the MLflow run, each once."""

import io
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import steptally
from support.mlflow_proxy import Reply


def is_upload(request):
    return request.method == "PUT"


def files(server, experiment, folder):
    run = server.only_run(experiment)
    root = Path(server.client.download_artifacts(run.info.run_id, "", str(folder)))
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def log_notes(folder, steps):
    with steptally.Run(folder, sinks="mlflow") as run:
        for step in range(steps):
            run.log("x", step)
            run.log_text("note", f"first {step}")
            run.log_text("note", f"second {step}")
            run.commit()


def test_each_kind_becomes_a_file(mlflow_server, mlflow_experiment, mlflow_proxy, tmp_path_factory):
    png = io.BytesIO()
    Image.new("L", (3, 2)).save(png, "PNG")
    rows = [{"text": 'a "b"\n', "n": 1, "list": [1]}, {"text": "λ", "n": 2, "list": None}]
    with steptally.Run(tmp_path_factory.mktemp("run"), sinks="mlflow") as run:
        run.log_text("val/a note", "<b>λ</b>\0")
        run.log_text("../50% #1?", "")
        run.log_table("samples", rows)
        run.log_image("seen", png.getvalue(), caption="a cat")
        run.log_samples("w", np.array([1.0, 2.0, 4.0, math.nan]), reduce="histogram")
        with pytest.warns(steptally.Warning, match="NaN"):
            run.commit(7)
    found = files(mlflow_server, mlflow_experiment, tmp_path_factory.mktemp("got"))
    assert all(Path(path).name.startswith("step-000000007-row-") for path in found)
    found = {(str(Path(path).parent), Path(path).suffix): data for path, data in found.items()}
    assert found.pop(("texts/val/a note", ".txt")) == "<b>λ</b>\0".encode()
    assert found.pop(("images/seen", ".png")) == png.getvalue()
    assert found.pop(("images/seen", ".txt")) == b"a cat"
    table = pd.read_json(io.BytesIO(found.pop(("tables/samples", ".json"))), orient="split")
    assert table.to_dict("records") == rows
    (histogram,) = json.loads(found.pop(("histograms", ".json")))
    assert [histogram[key] for key in ("name", "count", "nonfinite", "sum")] == ["w", 3, 1, 7]
    assert histogram["counts"] == np.histogram([1, 2, 4], histogram["edges"])[0].tolist()
    (((folder, _), data),) = found.items()
    assert folder.startswith("texts/") and folder.count("/") == 1 and data == b""


def test_a_retry_makes_no_second_file(mlflow_server, mlflow_experiment, mlflow_proxy, tmp_path):
    def is_second(request):
        return is_upload(request) and request.body == b"second 0"

    mlflow_proxy.inject(mlflow_proxy.lose_reply, is_second, times=5)
    with pytest.warns(steptally.Warning, match="will be tried again"):
        log_notes(tmp_path / "run", 2)
    (tmp_path / "got").mkdir()
    found = files(mlflow_server, mlflow_experiment, tmp_path / "got")
    assert [found[path] for path in sorted(found)] == [
        b"first 0",
        b"second 0",
        b"first 1",
        b"second 1",
    ]
    assert [request.body for request in mlflow_proxy.requests].count(b"first 0") == 1
    assert set(mlflow_proxy.points().values()) == {1}


@pytest.mark.parametrize("fault", [403, 500, "elsewhere"])
def test_files_that_are_refused_cost_no_metric(
    mlflow_server, mlflow_experiment, mlflow_proxy, tmp_path, fault
):
    if fault == "elsewhere":
        mlflow_server.client.create_experiment(mlflow_experiment, str(tmp_path / "store"))
    else:
        mlflow_proxy.inject(Reply(fault), is_upload, times=1000)
    with pytest.warns(steptally.Warning) as told:
        log_notes(tmp_path / "run", 3)
    assert sum('cannot take texts, such as "note"' in str(each.message) for each in told) == 1
    run = mlflow_server.only_run(mlflow_experiment)
    assert mlflow_server.history(run, "x") == list(enumerate(range(3)))
    assert run.info.status == "FINISHED"
