"""`steptally serve`: the live page and its answers, over Python's own HTTP server."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
from typing import NoReturn

from steptally import _core
from steptally._serve.access import Access
from steptally._serve.server import Server

_USUAL_PORT = 8610


def _listen(host: str, port: str) -> Server:
    try:
        return Server(host, int(port or _USUAL_PORT))
    except (OSError, UnicodeError) as error:
        is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        if is_taken and not port:
            return _listen(host, "0")
        place = f"port {port} of {host}" if port else host
        advice = "choose another --port" if is_taken else "check --host and --port"
        reason = getattr(error, "strerror", None) or error
        raise _core.Error(f"cannot listen on {place}: {reason}; {advice}") from None


def main(root: str, host: str, port: str, *allowed_hosts: str) -> NoReturn:
    server = _listen(host, port)
    server.access = access = Access(server.socket.getsockname(), host, allowed_hosts)
    # The first search may be long, and Python's handler would wait for its end.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    server.board = _core._Board(root)
    signal.signal(signal.SIGINT, handler)
    with contextlib.suppress(KeyboardInterrupt):
        if not access.is_loopback:
            print(
                "steptally: other machines can connect, and nothing is encrypted; on a network "
                "that you do not trust, leave --host out and use an SSH tunnel",
                file=sys.stderr,
            )
        print(access.address, flush=True)
        server.serve_forever()
    os._exit(0)  # There is nothing to save, and a thread may be waiting for a disk or a client.
