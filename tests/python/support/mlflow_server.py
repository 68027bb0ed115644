"""A real MLflow server on loopback and SQLite, read back through MLflow's own client.

Tests get one through the fixtures `mlflow_server` and `mlflow_experiment`.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request


class MlflowStore:
    """Reads any tracking URI."""

    def __init__(self, uri):
        from mlflow import MlflowClient

        self.uri = uri
        self.client = MlflowClient(uri)

    def runs(self, experiment):
        found = self.client.get_experiment_by_name(experiment)
        return self.client.search_runs([found.experiment_id]) if found else []

    def only_run(self, experiment):
        (run,) = self.runs(experiment)
        return run

    def history(self, run, key):
        """The key's points as (step, value), in the store's order."""
        points = self.client.get_metric_history(run.info.run_id, key)
        return [(point.step, point.value) for point in points]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _answers(uri):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"{uri}/health", timeout=5):
            return True
    except OSError:
        return False


@contextlib.contextmanager
def serve(folder):
    """Yields the MlflowStore of a server that keeps its data in `folder`."""
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")}
    environment.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    log = folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 240
        while not _answers(uri):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the MLflow server did not start:\n{log.read_text()}")
            time.sleep(0.2)
        yield MlflowStore(uri)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
