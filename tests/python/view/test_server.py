"""The server answers only its user, about the runs under its root, and no client holds it up."""

import contextlib
import shutil
import socket
import subprocess

import pytest

from support.program import PROGRAM, refusal, write_run, write_table
from support.server import eventually, serving

SECRET = "31337"


def listing(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    outside = root.with_name(f"{root.name}-outside")
    write_run(outside, [{"secret": int(SECRET)}], sinks=["csv", "tensorboard"])
    (outside / "value").write_text(f"1700000000000 {SECRET} 0\n")
    (events,) = outside.glob("*tfevents*")
    for link, target in {
        "folder": outside,
        "log/run.tally": outside / "run.tally",
        "table/metrics.csv": outside / "metrics.csv",
        f"events/{events.name}": events,
        "metric/metrics/secret": outside / "value",
        "param/params/secret": outside / "value",
        "alias": root / "own",
    }.items():
        (root / link).parent.mkdir(parents=True, exist_ok=True)
        (root / link).symlink_to(target)
    (root / "metric" / "params").mkdir()
    (root / "param" / "metrics").mkdir()
    write_table(root / "own" / "metrics.csv", loss=range(300_000))
    return root


@pytest.fixture(scope="module")
def server(root):
    before = listing(root)
    with serving(root, "--allow-host", "Hub.example") as served:
        yield served
    assert listing(root) == before


def test_it_listens_on_loopback_with_a_strict_policy(server):
    assert server.address == f"http://127.0.0.1:{server.port}/?token={server.token}"
    sockets = open(f"/proc/{server.process.pid}/net/tcp").read()  # noqa: SIM115
    assert f" 0100007F:{server.port:04X} 00000000:0000 0A" in sockets
    page = server.request(f"/?token={server.token}")
    assert page.status == 200 and page.body.lower().startswith(b"<!doctype html>")
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert page.headers["Referrer-Policy"] == "no-referrer"


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PUT", "OPTIONS"])
def test_no_request_is_answered_without_the_token(server, method):
    for path in ["/", "/api/runs", "/favicon.ico"]:
        for query in ["", "?token=", "?token=%FF", f"?token={server.token[:-1]}"]:
            assert server.request(path + query, method).status == 401


def test_parameters_may_be_in_a_body(server):
    assert server.request("/api/names", "POST", f"token={server.token}&runs=0").status == 200
    too_long = {"Content-Length": str(2**20 + 1)}
    assert server.request(f"/api/names?token={server.token}", "POST", **too_long).status == 413
    assert server.request(f"/api/names?token={server.token}", "DELETE").status == 405


def test_a_tunnel_and_a_named_proxy_are_answered_and_no_other_host(server):
    def status(host, path="/api/runs"):
        return server.request(f"{path}?token={server.token}", Host=host).status

    for host in ["localhost:1234", "127.0.0.1:9", "[::1]:80", "hub.example", "HUB.example:443"]:
        assert status(host) == status(host, "/user/me/proxy/8610/api/runs") == 200
    assert status("localhost", "/user/me/proxy/8610/") == 200
    for host in ["", "other.example", "localhost.other.example", "other.example@localhost", "[x"]:
        assert status(host) == 403


def test_no_path_or_link_leads_out_of_the_root(server):
    for path in ["/own/metrics.csv", "/../", "/api/../api/runs", "/%2e%2e/api/runs", "/api"]:
        assert server.request(f"{path}?token={server.token}").status == 404
    runs = server.runs()
    assert "folder" not in runs and runs["alias"]["rows"] == 300_000
    assert server.ask("names")["series"] == ["loss"]
    for name in ["log", "table", "events", "metric", "param"]:
        assert "a link leads it out of" in runs[name]["error"]
        for route in ["run", "findings"]:
            assert f" {SECRET} " not in server.fetch(route, run=runs[name]["id"]).body.decode()


def test_clients_that_stall_hold_up_no_other(server):
    download = f"GET /api/csv?name=loss&token={server.token} HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with contextlib.ExitStack() as stack:
        for start in [download] * 3 + ["GET /api/ru"] * 200:
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(start.encode())
        assert server.curve("own", "loss")["count"] == 300_000
        eventually(lambda: server.descriptors() < 128 + 10)
    eventually(lambda: server.descriptors() < 10)


def test_what_cannot_be_served_is_explained(server, root, tmp_path):
    assert "No such file" in refusal("serve", tmp_path / "absent")
    assert "choose another --port" in refusal("serve", root, "--port", server.port)
    assert "65535" in refusal("serve", root, "--port", 65536).replace(",", "")
    alone = subprocess.run(
        [shutil.copy(PROGRAM, tmp_path), "serve"], capture_output=True, text=True
    )
    assert alone.returncode == 2 and "pip install steptally" in alone.stderr
