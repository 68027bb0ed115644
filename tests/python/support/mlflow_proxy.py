"""A proxy in front of an MLflow server, which records requests and injects faults."""

import collections
import dataclasses
import http.client
import http.server
import json
import threading
import time
from urllib.parse import urlsplit


@dataclasses.dataclass
class Request:
    path: str
    headers: object
    body: bytes
    time: float
    method: str
    forwarded: bool = False

    @property
    def endpoint(self):
        return urlsplit(self.path).path.partition("/api/2.0/mlflow/")[2]

    @property
    def json(self):
        return json.loads(self.body) if self.method == "POST" else {}

    @property
    def metrics(self):
        return self.json.get("metrics", [])


@dataclasses.dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)


def refusal(status, error_code, message=""):
    return Reply(status, json.dumps({"error_code": error_code, "message": message}).encode())


def has_points(request):
    return bool(request.metrics)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Proxy:
    """`handle(request)` gives the Reply, or None to cut the connection. It starts as `forward`."""

    def __init__(self, target, tls=None):
        self.requests = []
        self.handle = self.forward
        self._target = urlsplit(target).netloc
        self._tls = tls
        self._server = None
        self.port = 0
        self.start()
        self.uri = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        self._server = server = _Server(("127.0.0.1", self.port), _Handler)
        server.proxy = self
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        self.port = server.server_port
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        """Refuses new connections, and cuts the open ones at their next request."""
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()

    def forward(self, request):
        request.forwarded = True
        headers = {key: value for key, value in request.headers.items() if key != "Content-Length"}
        connection = http.client.HTTPConnection(self._target, timeout=120)
        try:
            connection.request(request.method, request.path, request.body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.read())
        finally:
            connection.close()

    def lose_reply(self, request):
        self.forward(request)

    def inject(self, fault, when, times=1):
        """Gives the next `times` requests that match `when` to `fault`, a function or a Reply."""
        otherwise = self.handle

        def handle(request):
            nonlocal times
            if times and when(request):
                times -= 1
                return fault(request) if callable(fault) else fault
            return otherwise(request)

        self.handle = handle

    def calls(self, endpoint):
        return [request for request in self.requests if request.endpoint == endpoint]

    def points(self):
        """How often the server was given each point. Its own tables would hide a second copy."""
        return collections.Counter(
            tuple(metric.values())
            for request in self.requests
            if request.forwarded
            for metric in request.metrics
        )


class _Server(http.server.ThreadingHTTPServer):
    block_on_close = False

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        proxy = self.server.proxy
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        request = Request(self.path, self.headers, body, time.monotonic(), self.command)
        reply = None
        if proxy._server is self.server and len(request.body) == length:
            proxy.requests.append(request)
            reply = proxy.handle(request)
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    do_POST = do_PUT = do_GET

    def log_message(self, *arguments):
        pass
