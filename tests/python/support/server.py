"""Runs `steptally serve`, and asks it for answers."""

import contextlib
import http.client
import signal
import time
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

from support.program import start, strict_json


class Served:
    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().strip()
        assert self.address, process.stderr.read()
        parts = urlsplit(self.address)
        self.port, self.token = parts.port, parse_qs(parts.query)["token"][0]

    def request(self, path, method="GET", body=None, **headers):
        """The response, with its `body`."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 60)) as link:
            link.request(method, path, body, headers)
            response = link.getresponse()
            response.body = response.read()
        return response

    def fetch(self, route, **parameters):
        return self.request(f"/api/{route}?{urlencode({'token': self.token, **parameters}, True)}")

    def ask(self, route, **parameters):
        response = self.fetch(route, **parameters)
        assert response.status == 200, response.body
        return strict_json(response.body)

    def runs(self):
        return {run["name"]: run for run in self.ask("runs")["runs"]}

    def curve(self, run, name, **parameters):
        """The curve of the run with that name, or None."""
        ids = self.runs().get(run, {}).get("id", "")
        return next(iter(self.ask("curves", runs=ids, name=name, **parameters)["curves"]), None)

    def points(self, run, name, **parameters):
        curve = self.curve(run, name, **parameters)
        return list(zip(curve["x"], curve["y"])) if curve else []

    def bytes_read(self):
        return int(Path(f"/proc/{self.process.pid}/io").read_text().split()[1])

    def descriptors(self):
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))


def eventually(look, expected=True):
    deadline = time.monotonic() + 30
    while (seen := look()) != expected and time.monotonic() < deadline:
        time.sleep(0.03)
    assert seen == expected


@contextlib.contextmanager
def serving(root, *arguments, **options):
    """Gives the server once it has read the runs, and ends it as Ctrl-C does."""

    def take_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = ("serve", root, "--port", 0, *arguments)
    with start(*command, preexec_fn=take_interrupts, **options) as process:
        try:
            served = Served(process)
            eventually(lambda: served.ask("runs")["loading"], 0)
            yield served
        finally:
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate()
    assert (process.returncode, output, errors) == (0, "", "")
