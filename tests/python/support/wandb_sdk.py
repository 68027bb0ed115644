"""Runs the real W&B SDK offline, with no way out, and reads back the files that it wrote.

The tests' own process never imports `wandb`. Run as a script, this file is the reader.
"""

import json
import os
import struct
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

START = 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"'
LAUNCHER = ["unshare", "--map-root-user", "--net", "sh", "-c", START, "sh"]
PATIENCE = 300  # Seconds.
HEADER, BLOCK, CHUNK_HEAD = b":W&B\xe1\xbe\x00", 32768, struct.Struct("<IHB")
WHOLE, LAST = 1, 4


def environment(folder, **settings):
    """Ours, without the developer's W&B account, and with all that the SDK keeps in `folder`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    homes = {f"WANDB_{kind}_DIR": f"{folder}/.wandb-home" for kind in ("CONFIG", "CACHE", "DATA")}
    probes = {f"WANDB_X_DISABLE_{kind}": "true" for kind in ("STATS", "META", "MACHINE_INFO")}
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    return {**kept, **homes, **probes, **settings, **offline}


def call(folder, *command, status=0, **settings):
    """Runs a command in `folder`, in a network namespace with only loopback."""
    result = subprocess.run(
        [*LAUNCHER, *map(str, command)],
        cwd=folder,
        env=environment(folder, **settings),
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        check=False,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def run_script(folder, source, *arguments, **options):
    """Runs Python source as `call` does. The SDK writes under `folder`/wandb by default."""
    return call(folder, sys.executable, "-c", textwrap.dedent(source), *arguments, **options)


def read_runs(folder):
    """Each `.wandb` file under `folder`, in order of start. One call costs one import of wandb."""
    paths = sorted(Path(folder).rglob("*.wandb"))
    files = json.loads(call(folder, sys.executable, "-I", __file__, *paths).stdout)
    runs = [Written(path, records) for path, records in zip(paths, files)]
    return sorted(runs, key=lambda run: run.info.get("start_time", ""))


class Written:
    """One file. `records` are protobuf's dicts of them, in which a 64-bit int is a string."""

    def __init__(self, path, records):
        self.path, self.records = path, records
        self.files = path.parent / "files"  # The paths of media are relative to it.
        self.info = next(iter(self.of("run")), {})  # run_id, project, display_name, ...
        self.rows = [_values(history.get("item", ())) for history in self.of("history")]
        self.metrics = self.of("metric")
        self.exit_code = next((end.get("exit_code", 0) for end in self.of("exit")), None)
        self.config = _updates([self.info.get("config", {}), *self.of("config")])
        self.config.pop("_wandb", None)
        self.summary = _updates(self.of("summary"))

    def of(self, kind):
        return [record[kind] for record in self.records if kind in record]


def _values(items):
    values = {}
    for item in items:
        *parents, name = item.get("nested_key") or [item["key"]]
        place = values
        for parent in parents:
            place = place.setdefault(parent, {})
        place[name] = json.loads(item.get("value_json", "null"))  # It may be only typed.
    return values


def _updates(records):
    return _values(item for record in records for item in record.get("update", ()))


def payloads(data):
    """The records of a file without their framing, as far as they are whole."""
    assert not data or data.startswith(HEADER[:-1])  # The version is 1 for typed values alone.
    at, pieces = len(HEADER), []
    while True:
        if -at % BLOCK < CHUNK_HEAD.size:
            at += -at % BLOCK
        if at + CHUNK_HEAD.size > len(data):
            return
        checksum, length, kind = CHUNK_HEAD.unpack_from(data, at)
        at += CHUNK_HEAD.size + length
        if at > len(data):
            return
        pieces.append(data[at - length : at])
        assert zlib.crc32(bytes([kind]) + pieces[-1]) == checksum
        if kind in (WHOLE, LAST):
            yield b"".join(pieces)
            pieces = []


def _print_records(paths):
    from google.protobuf.json_format import MessageToDict
    from wandb.proto.wandb_internal_pb2 import Record

    def as_dict(payload):
        return MessageToDict(Record.FromString(payload), preserving_proto_field_name=True)

    print(json.dumps([[as_dict(p) for p in payloads(Path(path).read_bytes())] for path in paths]))


if __name__ == "__main__":
    _print_records(sys.argv[1:])
