"""The C library's windows, through tests/c/drivers/window_driver.c."""

import struct
import subprocess

import numpy as np

from support.paths import NATIVE

REDUCERS = {"mean": 1, "sum": 2, "min": 4, "max": 8, "last": 16, "std": 32, "norm": 256}
DTYPES = ["bool", "int32", "int64", "float32", "float64"]


def encoded(value):
    if isinstance(value, int):
        return f"0 {value % 2**64:x}"
    return "1 " + struct.pack(">d", value).hex()


class Windows:
    """Sixteen windows, known by their numbers."""

    def __init__(self, *command):
        command = command or [NATIVE / "tests" / "window_driver"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def send(self, line, data=b""):
        self.process.stdin.write(line.encode() + b"\n" + data)

    def start(self, *reducers):
        for window in range(16):
            self.send(f"n {window:x} {sum(REDUCERS[name] for name in reducers):x}")

    def start_total(self, window):
        self.send(f"n {window:x} 40")

    def clear(self, window):
        self.send(f"c {window:x}")

    def add(self, window, value, weight=1):
        self.send(f"a {window:x} {encoded(value)} {encoded(weight)}")

    def add_samples(self, window, values, *, weight=1, weights=None, ids=None, skip=False, path=0):
        dtypes = [0 if a is None else DTYPES.index(a.dtype.name) for a in (values, weights)]
        numbers = (window, path, skip, len(values), *dtypes)
        self.send(f"s {' '.join(f'{number:x}' for number in numbers)} {encoded(weight)}")
        for array in (values, weights, None if ids is None else np.array(ids, "int64")):
            data = b"" if array is None else array.tobytes()
            self.send(f"{len(data):x}", data)

    def append(self, window, later):
        self.send(f"p {window:x} {later:x}")

    def merge(self, window, higher_rank):
        self.send(f"m {window:x} {higher_rank:x}")

    def accumulate(self, total, part):
        self.send(f"t {total:x} {part:x}")

    def result(self, window, reducer, order=0.0):
        """An int or a float; None for an empty window."""
        self.send(f"r {window:x} {REDUCERS[reducer]:x} {struct.pack('>d', order).hex()}")
        self.process.stdin.flush()
        answer = self.process.stdout.readline().split()
        if answer == [b"empty"]:
            return None
        kind, bits = (int(word, 16) for word in answer)
        return struct.unpack("d" if kind else "q", struct.pack("Q", bits))[0]
