"""The file sinks' output, as the real tools read it: {series: [(step, value), ...]}."""

import csv
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import grpc
import tensorboard_data_server
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.context import RequestContext
from tensorboard.data import grpc_provider
from tensorboard.util import tensor_util


def csv_lines(folder):
    with open(Path(folder, "metrics.csv"), newline="", encoding="utf-8") as file:
        return list(csv.reader(file, strict=True))


def csv_series(folder):
    header, *lines = csv_lines(folder)
    assert header[:3] == ["step", "epoch", "wall_time"]
    series = defaultdict(list)
    for line in lines:
        assert len(line) == len(header)
        for name, cell in zip(header[3:], line[3:]):
            if cell:
                value = int(cell) if cell.lstrip("-").isdigit() else float(cell)
                series[name].append((int(line[0]), value))
    return dict(series)


def jsonl_rows(folder):
    def refuse(token):
        raise AssertionError(f"{token} is not JSON")

    lines = Path(folder, "metrics.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]


def jsonl_series(folder):
    series = defaultdict(list)
    for row in jsonl_rows(folder):
        for name, value in row.items():
            if name not in ("step", "epoch", "wall_time"):
                series[name].append((row["step"], float(value) if type(value) is str else value))
    return dict(series)


class ScriptReader:
    """The EventAccumulator that users import. Like the next two, it follows a folder."""

    def __init__(self, folder):
        self.events = event_accumulator.EventAccumulator(str(folder), {"scalars": 0})

    def series(self):
        self.events.Reload()
        tags = self.events.Tags()["scalars"]
        return _without_epoch(
            {t: [(p.step, p.value) for p in self.events.Scalars(t)] for t in tags}
        )

    def close(self):
        pass


class PythonServerReader:
    """What `tensorboard --load_fast=false` reads with."""

    def __init__(self, folder):
        self.events = plugin_event_accumulator.EventAccumulator(
            str(folder), tensor_size_guidance={"scalars": 0}
        )

    def series(self):
        self.events.Reload()
        tags = [tag for tag in self.events.Tags()["tensors"] if self._is_scalar(tag)]
        return _without_epoch({tag: self._points(tag) for tag in tags})

    def _is_scalar(self, tag):
        return self.events.SummaryMetadata(tag).plugin_data.plugin_name == "scalars"

    def _points(self, tag):
        points = self.events.Tensors(tag)
        return [(p.step, tensor_util.make_ndarray(p.tensor_proto).item()) for p in points]

    def close(self):
        pass


class RustServerReader:
    """The data server, TensorBoard's default."""

    def __init__(self, folder):
        self.scratch = tempfile.TemporaryDirectory()
        self.log = Path(self.scratch.name, "log")
        port = Path(self.scratch.name, "port")
        command = [tensorboard_data_server.server_binary(), f"--logdir={folder}", "--reload=1"]
        command += ["--host=127.0.0.1", "--port=0", f"--port-file={port}", "--die-after-stdin"]
        command += ["--samples-per-plugin=scalars=all", "--checksum", "--verbose"]
        with self.log.open("w") as log:
            self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        self._wait_for(lambda: port.exists() and port.read_text().endswith("\n"))
        address = f"127.0.0.1:{int(port.read_text())}"
        self.channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])
        self.provider = grpc_provider.GrpcDataProvider(
            address, grpc_provider.make_stub(self.channel)
        )
        self.is_fresh = True

    def _wait_for(self, condition):
        while not condition():
            assert self.server.poll() is None, self.log.read_text()
            time.sleep(0.01)

    def series(self):
        begun = 0 if self.is_fresh else self.log.read_text().count("Starting load cycle")
        self.is_fresh = False
        self._wait_for(lambda: self.log.read_text().count("Finished load cycle") > begun)
        runs = self.provider.read_scalars(
            RequestContext(), experiment_id="", plugin_name="scalars", downsample=10**7
        )
        tags = runs.get(".", {})
        return _without_epoch({tag: [(p.step, p.value) for p in tags[tag]] for tag in tags})

    def close(self):
        self.channel.close()
        self.server.kill()
        self.server.communicate()
        self.scratch.cleanup()


def _without_epoch(series):
    return {tag: points for tag, points in series.items() if points and tag != "epoch"}


TENSORBOARD_READERS = [ScriptReader, PythonServerReader, RustServerReader]


def tensorboard_series(folder, reader_class=ScriptReader):
    reader = reader_class(folder)
    try:
        return reader.series()
    finally:
        reader.close()
