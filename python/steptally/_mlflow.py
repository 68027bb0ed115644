"""MLflow's Python client, answering the REST calls of the C sink.

It serves the stores that are not HTTP servers, and authentication that needs a plug-in. Batches,
names, retries and resuming stay in C.
"""

from __future__ import annotations

import base64
import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from steptally._versions import warn_if_old

Message = dict[str, Any]


class Client:
    """Made as the run opens. Only the sink's thread calls it after that."""

    def __init__(self, uri: str) -> None:
        # Imported now: a thread's import could meet a fork, or the interpreter's exit.
        try:
            import mlflow
        except ImportError as error:
            raise ImportError(
                "this MLflow URI or authentication needs MLflow's client: pip install mlflow"
            ) from error
        warn_if_old(mlflow)
        self._mlflow: Any = mlflow
        self._uri = uri
        self._client: Any = None

    def call(self, path: str, body: str | None) -> tuple[int, bytes]:
        """The HTTP status and the JSON that a server would answer with."""
        endpoint, _, query = path.partition("?")
        request = dict(parse_qsl(query)) if body is None else json.loads(body)
        try:
            if self._client is None:
                self._client = self._mlflow.MlflowClient(self._uri)
            status, reply = 200, _ENDPOINTS[endpoint](self, request)
        except Exception as error:
            status, reply = self._refusal(error)
        return status, json.dumps(reply, ensure_ascii=False).encode(errors="replace")

    def _refusal(self, error: Exception) -> tuple[int, Message]:
        if isinstance(error, self._mlflow.MlflowException):
            reply = {"error_code": error.error_code, "message": str(error)}
            return error.get_http_status_code(), reply
        # A missing database driver or plug-in will not turn up; a disk or a database may.
        status = 501 if isinstance(error, ImportError) else 500
        return status, {"message": f"{type(error).__name__}: {error}"}

    def _get_experiment(self, request: Message) -> Message:
        return _experiment(self._client.get_experiment(request["experiment_id"]))

    def _get_experiment_by_name(self, request: Message) -> Message:
        experiment = self._client.get_experiment_by_name(request["experiment_name"])
        if experiment is None:
            missing = self._mlflow.protos.databricks_pb2.RESOURCE_DOES_NOT_EXIST
            raise self._mlflow.MlflowException("no such experiment", missing)
        return _experiment(experiment)

    def _create_experiment(self, request: Message) -> Message:
        return {"experiment_id": self._client.create_experiment(request["name"])}

    def _search_runs(self, request: Message) -> Message:
        runs = self._client.search_runs(
            request["experiment_ids"], request["filter"], max_results=request["max_results"]
        )
        return {"runs": [_run(run) for run in runs]}

    def _create_run(self, request: Message) -> Message:
        tags = {tag["key"]: tag["value"] for tag in request["tags"]}
        run = self._client.create_run(
            request["experiment_id"], request["start_time"], tags, request.get("run_name")
        )
        return {"run": _run(run)}

    def _get_run(self, request: Message) -> Message:
        return {"run": _run(self._client.get_run(request["run_id"]))}

    def _update_run(self, request: Message) -> Message:
        if "end_time" in request:
            self._client.set_terminated(request["run_id"], request["status"], request["end_time"])
        else:
            self._client.update_run(request["run_id"], request["status"])
        return {}

    def _log_batch(self, request: Message) -> Message:
        entities = self._mlflow.entities
        self._client.log_batch(
            request["run_id"],
            [
                entities.Metric(item["key"], float(item["value"]), item["timestamp"], item["step"])
                for item in request.get("metrics", ())
            ],
            [entities.Param(**item) for item in request.get("params", ())],
            [entities.RunTag(**item) for item in request.get("tags", ())],
            synchronous=True,
        )
        return {}

    def _get_history(self, request: Message) -> Message:
        history = self._client.get_metric_history(request["run_id"], request["metric_key"])
        return {"metrics": [_metric(metric) for metric in history]}

    def _upload(self, request: Message) -> Message:
        run_id, *folders, name = unquote(request["path"]).split("/")
        with tempfile.TemporaryDirectory() as temporary:
            file = Path(temporary, name)
            file.write_bytes(base64.b64decode(request["data"]))
            self._client.log_artifact(run_id, str(file), "/".join(folders))
        return {}


_ENDPOINTS: dict[str, Callable[[Client, Message], Message]] = {
    "experiments/get": Client._get_experiment,
    "experiments/get-by-name": Client._get_experiment_by_name,
    "experiments/create": Client._create_experiment,
    "runs/search": Client._search_runs,
    "runs/create": Client._create_run,
    "runs/get": Client._get_run,
    "runs/update": Client._update_run,
    "runs/log-batch": Client._log_batch,
    "metrics/get-history": Client._get_history,
    "artifacts/upload": Client._upload,
}


def _fields(entity: Any, *names: str) -> Message:
    return {name: getattr(entity, name) for name in names}


def _experiment(experiment: Any) -> Message:
    return {"experiment": _fields(experiment, "experiment_id", "name", "lifecycle_stage")}


def _metric(metric: Any) -> Message:
    value = metric.value if math.isfinite(metric.value) else str(metric.value)
    return {**_fields(metric, "key", "timestamp", "step"), "value": value}


def _run(run: Any) -> Message:
    data = run.data.to_proto()  # The entity's own `metrics` lacks the steps and times.
    return {
        "info": {
            **_fields(run.info, "run_id", "status", "lifecycle_stage"),
            "artifact_uri": f"mlflow-artifacts:/{run.info.run_id}",  # As `_upload` takes it.
        },
        "data": {
            "metrics": [_metric(metric) for metric in data.metrics],
            "params": [_fields(param, "key", "value") for param in data.params],
            "tags": [_fields(tag, "key", "value") for tag in data.tags],
        },
    }
