"""Runs functions on real ranks, each a process of its own.

    def train(rank, folder):
        ...
        return run.step

    assert run_on_ranks(2, train, tmp_path) == [3, 3]

The ranks are forked from a process that has imported torch, so a fresh set costs about a tenth of a
second. They have a gloo process group, and the test's environment and working folder. Functions,
closures too, travel by cloudpickle. As in the tests themselves, a steptally.Warning is an error.
"""

import atexit
import contextlib
import functools
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import cloudpickle

from support.paths import ROOT

TESTS = Path(__file__).resolve().parents[1]
WORKER = [sys.executable, "-m", "support.rank_worker"]
PATIENCE = 200  # Seconds. It only ends a test that hangs.


class RankFailure(AssertionError):
    pass


class Died:
    """The outcome of a rank whose process ended before its function returned."""


def run_on_ranks(world_size, function, *arguments, **options):
    """What `function(rank, *arguments)` returns on each of some fresh `Ranks`, by rank."""
    with Ranks(world_size, **options) as ranks:
        return ranks.run(function, *arguments)


def on_path(tree):
    """Runs, and ranks that start, within this take the tree or the all-gather at any world size."""
    return mock.patch.dict(os.environ, _STEPTALLY_TREE_FROM="2" if tree else str(2**31))


def worker_environment():
    paths = filter(None, [str(TESTS), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class BaseRanks:
    """Ranks that wait for functions to run. A subclass starts them."""

    def __init__(self, world_size):
        self.world_size = world_size
        self.pids = [None] * world_size
        self._links = [None] * world_size
        self._scratch = tempfile.TemporaryDirectory(prefix="ranks-")
        self.folder = Path(self._scratch.name)
        try:
            with self._door():
                self._launch()
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def _door(self):
        """Waits for the ranks that are started inside."""
        (self.folder / "door").unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as door:
            door.bind(str(self.folder / "door"))
            door.listen(self.world_size)
            yield
            self._admit(door)

    def _admit(self, door):
        deadline = time.monotonic() + PATIENCE
        while None in self._links:
            if select.select([door], [], [], 0.2)[0]:
                link = Connection(door.accept()[0].detach())
                rank, pid = link.recv()
                self._links[rank], self.pids[rank] = link, pid
            elif self._has_ended() or time.monotonic() > deadline:
                raise RankFailure(f"the ranks did not start:\n{self.output()}")

    def run(self, function, *arguments):
        """What `function(rank, *arguments)` returns, by rank. It must not fail on any."""
        self.start(function, *arguments)
        results, failures = {}, []
        # Once a rank has failed, the others may be waiting for it in vain.
        while len(results) < self.world_size:
            links = [link for rank, link in enumerate(self._links) if rank not in results]
            ready = select.select(links, [], [], 2 if failures else PATIENCE)[0]
            if not ready:
                failures.append(f"{len(links)} of the ranks did not return")
                break
            rank = self._links.index(ready[0])
            results[rank], trace = self._receive(rank)
            if trace:
                failures.append(f"rank {rank}: {trace}")
        if failures:
            self.broken = len(results) < self.world_size or any(x is Died for x in results.values())
            raise RankFailure("\n".join([*failures, self.output()]))
        return [results[rank] for rank in range(self.world_size)]

    broken = False  # Some rank is dead, or still in an earlier function.

    def start(self, function, *arguments, ranks=None):
        """Starts the function on `ranks`, or on all. `outcome` waits for it."""
        module = sys.modules.get(getattr(function, "__module__", None))
        if module and module.__name__.rpartition(".")[2].startswith(("test_", "bench_")):
            cloudpickle.register_pickle_by_value(module)
        task = cloudpickle.dumps((function, arguments))
        for rank in range(self.world_size) if ranks is None else ranks:
            self._links[rank].send_bytes(task)

    def outcome(self, rank):
        """What the rank's function returned, or the exception that it raised, or `Died`."""
        if not self._links[rank].poll(PATIENCE):
            raise RankFailure(f"rank {rank} did not return\n{self.output()}")
        return self._receive(rank)[0]

    def _receive(self, rank):
        try:
            return cloudpickle.loads(self._links[rank].recv_bytes())
        except (EOFError, ConnectionError):
            return Died, "its process ended"

    def signal(self, rank, number):
        os.kill(self.pids[rank], number)

    def output(self):
        """All that the ranks have printed."""
        logs = sorted(self.folder.glob("*.log"))
        return "".join(log.read_text(errors="replace") for log in logs)

    def _dismiss(self):
        for link in filter(None, self._links):
            link.close()

    def close(self):
        self._end()
        self._dismiss()
        print(self.output(), end="")
        self._scratch.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


class Ranks(BaseRanks):
    """Gloo ranks, for several calls or for a test that kills or stops one.

    `preload` names modules that are slow to import; they are imported once, before the fork. With
    `init=False` there is no process group yet, only the variables that torchrun sets. `python` is
    the interpreter that the ranks run in.
    """

    def __init__(self, world_size, *, preload=(), init=True, python=sys.executable):
        self._preload, self._init = tuple(preload), init
        if "pytest" in sys.modules and python == sys.executable:
            self._preload += ("pytest",)
        self._ask_parent = functools.partial(_ask_parent, python)
        self._children = []
        super().__init__(world_size)

    def _launch(self):
        place = {"WORLD_SIZE": self.world_size, "LOCAL_WORLD_SIZE": self.world_size}
        place.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
        for rank in range(self.world_size):
            place.update(RANK=rank, LOCAL_RANK=rank)
            environment = {**os.environ, **{name: str(value) for name, value in place.items()}}
            request = self._preload, environment, os.getcwd(), self.folder, self._init
            self._children.append(self._ask_parent("fork", *request))

    def _has_ended(self):
        return any(self._ask_parent("exit_code", child) is not None for child in self._children)

    def exit_codes(self):
        """Lets the ranks exit as a script does, with its exit handlers, and gives their codes."""
        self._dismiss()
        deadline = time.monotonic() + PATIENCE
        while None in (codes := [self._ask_parent("exit_code", child) for child in self._children]):
            if time.monotonic() > deadline:
                raise RankFailure(f"the ranks did not exit: {codes}\n{self.output()}")
            time.sleep(0.02)
        return codes

    def _end(self):
        for child in self._children:
            self._ask_parent("end", child)
        self._children = []


@functools.cache
def _parent(python):
    """The link to the process that forks the ranks. It ends when the link closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [python, *WORKER[1:], "parent", str(theirs.fileno())]
        process = subprocess.Popen(
            command,
            pass_fds=[theirs.fileno()],
            cwd=ROOT,  # Ranks import the tests from there, wherever the first of them ran.
            env=worker_environment(),
            stdin=subprocess.DEVNULL,
        )
    link = Connection(ours.detach())

    @atexit.register
    def stop():
        link.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.send_signal(signal.SIGKILL)

    return link


def _ask_parent(python, *request):
    link = _parent(python)
    link.send(request)
    try:
        return link.recv()
    except BaseException:
        _parent.cache_clear()  # Its answer would be taken for that of the next request.
        raise
