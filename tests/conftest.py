import gc
import os
import signal
import uuid

import pytest
from hypothesis import HealthCheck, settings

from support.mlflow_proxy import Proxy
from support.mlflow_server import serve
from support.offline import stay_offline

stay_offline()
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.update(JAX_DISABLE_MOST_OPTIMIZATIONS="1", OMP_NUM_THREADS="1", PJRT_DEVICE="CPU")

# A shell starts a background job with SIGINT ignored. Python then leaves it so, as would every
# process that a test starts, and no test of Ctrl-C could work.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector the millions of objects that importing the frameworks makes."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_itemcollected(item):
    if any("GPU" in mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif")):
        item.add_marker("gpu")


def pytest_collection_modifyitems(items):
    """Folders take turns, so that files which wait for a server run beside those that compute.
    The slow folders go first, so that no long file is left for one worker at the end."""
    slow = {"adapters", "backends", "lightning", "project", "sinks", "web"}
    folders = {}
    for item in items:
        files = folders.setdefault(item.path.parent, {})
        files.setdefault(item.path, len(files))
    items.sort(
        key=lambda item: (item.path.parent.name not in slow, folders[item.path.parent][item.path])
    )


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture
def mlflow_experiment(monkeypatch, tmp_path):
    """A fresh MLFLOW_EXPERIMENT_NAME, with none of the developer's own MLflow settings."""
    for name in list(os.environ):
        is_setting = name.startswith("MLFLOW_") or name.lower().endswith(("_proxy", "_ca_bundle"))
        if is_setting and name != "MLFLOW_DISABLE_TELEMETRY":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", f"tests & {uuid.uuid4().hex}")
    return os.environ["MLFLOW_EXPERIMENT_NAME"]


@pytest.fixture
def mlflow_proxy(mlflow_server, mlflow_experiment, monkeypatch):
    """A proxy in front of the server, at MLFLOW_TRACKING_URI."""
    with Proxy(mlflow_server.uri) as proxy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.uri)
        yield proxy
