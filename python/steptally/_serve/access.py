"""Who is answered: whoever has the token, and calls the server by one of its names.

Those are localhost, a loopback address and the allowed names. If it listens on an address that is
not loopback, any IP address and the machine's name pass too. No address names a file, and a linked
file is not read.
"""

from __future__ import annotations

import contextlib
import hmac
import ipaddress
import secrets
import socket
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit


def _name_in(host: str) -> str:
    """Without its port, which a tunnel changes. Empty if `host` is no name and port."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.netloc == host and "@" not in host and parts.port != 0:
            return (parts.hostname or "").removesuffix(".")
    return ""


class Access:
    def __init__(self, bound: tuple[Any, ...], host: str, allowed_hosts: Iterable[str]) -> None:
        address = ipaddress.ip_address(bound[0])
        self.is_loopback = address.is_loopback
        self._token = secrets.token_hex(24)
        self._names = {"localhost", *map(_name_in, [host, *allowed_hosts])} - {""}
        if not self.is_loopback:
            self._names.add(socket.gethostname().lower())
        name = socket.gethostname() if address.is_unspecified else host
        name = f"[{name}]" if ":" in name else name
        self.address = f"http://{name}:{bound[1]}/?token={self._token}"

    def knows_host(self, host: str) -> bool:
        """A web page can point a name of its own at this machine, but not a number."""
        name = _name_in(host)
        if name in self._names:
            return True
        with contextlib.suppress(ValueError):
            return ipaddress.ip_address(name).is_loopback or not self.is_loopback
        return False

    def is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self._token.encode())
