"""The HTTP server: a thread for each connection, so that a slow client holds up no other."""

from __future__ import annotations

import contextlib
import json
import socket
import socketserver
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote

from steptally import _core
from steptally._serve.access import Access

MOST_CONNECTIONS = 128
_MOST_BODY_BYTES = 1 << 20
_PIECE_BYTES = 1 << 16
_PAGE, _PAGE_POLICY = _core._live_page()
_HEADERS = {
    "Content-Security-Policy": f"{_PAGE_POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # The address has the token.
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    timeout = 60
    disable_nagle_algorithm = True

    def __getattr__(self, name: str) -> Any:
        """Every method of HTTP comes to the same checks."""
        if name.startswith("do_"):
            return self._handle
        raise AttributeError(name)

    def version_string(self) -> str:
        return "steptally"

    def log_message(self, format: str, *args: Any) -> None:
        """Says nothing, since a request's line has the token."""

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True
        error = json.dumps({"error": message or HTTPStatus(code).phrase})
        self._send(code, "application/json", error.replace("<", "\\u003c").encode())

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self._has_begun = True
        self.send_response(status)
        for key, value in {**_HEADERS, **headers}.items():
            self.send_header(key, value)
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()

    def _write(self, data: bytes) -> None:
        """In pieces, so that the timeout is for a client that stops, not for one that is slow."""
        for start in range(0, 0 if self.command == "HEAD" else len(data), _PIECE_BYTES):
            self.wfile.write(data[start : start + _PIECE_BYTES])

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self._begin(status, {"Content-Type": kind, "Content-Length": str(len(body))})
        self._write(body)

    def _send_csv_part(self, part: bytes) -> None:
        """In chunks, so that a download which fails is not taken for a whole one."""
        is_chunked = self.request_version != "HTTP/1.0"
        if not self._has_begun:
            self.close_connection |= not is_chunked
            headers = {
                "Content-Type": "text/csv; charset=utf-8",
                "Content-Disposition": "attachment",
            }
            self._begin(200, {**headers, "Transfer-Encoding": "chunked"} if is_chunked else headers)
        self._write(b"%x\r\n%b\r\n" % (len(part), part) if is_chunked else part)

    def _read_body(self) -> str:
        length = self.headers.get("Content-Length", "0")
        fits = length.isdecimal() and len(length) < 10 and int(length) <= _MOST_BODY_BYTES
        if not fits or "Transfer-Encoding" in self.headers:
            self.close_connection = True
            self._lacks_body = True
            return ""
        return self.rfile.read(int(length)).decode(errors="replace")

    def _admit(self, query: str) -> list[tuple[str, str]]:
        """Gives the parameters of a request that may be answered."""
        access, hosts = self.server.access, self.headers.get_all("Host", [])
        self._lacks_body = False
        parameters = parse_qsl(f"{query}&{self._read_body()}", keep_blank_values=True)
        if len(hosts) != 1 or not access.knows_host(hosts[0]):
            advice = "behind a proxy, start it with --allow-host NAME"
            raise _Refusal(403, f"the server does not answer to this name; {advice}")
        if not access.is_token(dict(parameters).get("token", "")):
            advice = "open the whole address that steptally serve printed"
            raise _Refusal(401, f"the token is missing or wrong; {advice}")
        self.server.trust(self.connection)
        if self.command not in ("GET", "HEAD", "POST"):
            raise _Refusal(405, "the server takes GET, HEAD and POST")
        if self._lacks_body:
            raise _Refusal(413, f"a body needs a length, of {_MOST_BODY_BYTES} bytes at most")
        return parameters

    def _answer(self) -> None:
        path, _, query = self.path.partition("?")
        parameters = self._admit(query)
        # Only the end of a path counts, since a proxy may leave its prefix on.
        *folders, name = unquote(path).split("/")
        if not folders or ".." in folders or (name and folders[-1] != "api"):
            raise _Refusal(404, "there is nothing at this address")
        if not name:
            self._send(200, "text/html; charset=utf-8", _PAGE)
        elif name == "csv":
            self.server.board.csv(parameters, self._send_csv_part)
            self._send_csv_part(b"")
        else:
            self._send(200, "application/json", self.server.board.answer(name, parameters))

    def _handle(self) -> None:
        self._has_begun = False
        try:
            self._answer()
        except (_Refusal, ValueError, LookupError, MemoryError, _core.Error) as error:
            statuses: dict[type, int] = {ValueError: 400, LookupError: 404}
            status = getattr(error, "status", statuses.get(type(error), 500))
            if self._has_begun:
                self.close_connection = True
            else:
                self.send_error(status, str(error))


class Server(ThreadingHTTPServer):
    """Set `access` and `board` before serving."""

    access: Access
    board: _core._Board
    request_queue_size = MOST_CONNECTIONS

    def __init__(self, host: str, port: int) -> None:
        places = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        self.address_family, _, _, _, address = min(places, key=lambda place: place[0])
        # Whether each has shown the token, with the one that has been quiet for longest first.
        self._connections: dict[socket.socket, bool] = {}
        self._lock = threading.Lock()
        super().__init__(address, _Handler)  # type: ignore[arg-type]

    def server_bind(self) -> None:
        """Without HTTPServer's look-up of the machine's name, which can take many seconds."""
        socketserver.TCPServer.server_bind(self)

    def trust(self, connection: socket.socket) -> None:
        with self._lock:
            if self._connections.pop(connection, None) is not None:
                self._connections[connection] = True

    def process_request(self, request: Any, client_address: Any) -> None:
        """When the server is full, an idle connection makes room: if possible, a stranger's."""
        with self._lock:
            if len(self._connections) >= MOST_CONNECTIONS:
                idle = min(self._connections, key=self._connections.__getitem__)
                del self._connections[idle]
                with contextlib.suppress(OSError):
                    idle.shutdown(socket.SHUT_RDWR)
            self._connections[request] = False
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._connections.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # That is a client which has gone.
            super().handle_error(request, client_address)
