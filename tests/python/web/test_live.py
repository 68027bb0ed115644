"""The page while a job runs, behind a proxy, and when its server goes."""

import signal
import sys
from urllib.parse import urlsplit

import steptally
from support.charts import CHART, NAMES, RUNS, described, readings, rows
from support.program import PROGRAM, write_run

# Gives what is under /lab/7 to the server at a port, with the Host header that the browser sent.
PROXY = """
import http.client, http.server, sys

class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        assert self.path.startswith("/lab/7")
        server = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
        server.request("GET", "/" + self.path[len("/lab/7"):].lstrip("/"), headers=self.headers)
        reply = server.getresponse()
        self.send_response(reply.status)
        for header in reply.getheaders():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply.read())

    def log_message(self, *_):
        pass

proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
print(proxy.server_port, flush=True)
proxy.serve_forever()
"""


def train(run, values, name="loss"):
    for value in values:
        run.log(name, value)
        run.commit()
    run.flush()


def test_the_page_follows_new_runs_points_rollbacks_and_forks(browser, publish, tmp_path):
    browser.open(publish(tmp_path))
    browser.until(lambda: "no runs here yet" in browser.texts("#nothing")[0], True)
    with steptally.Run(tmp_path / "job") as run:
        train(run, [5, 4, 3])
        browser.until(lambda: described(browser), [[1, 0, 2, 3, 5]])
        assert rows(browser, "#runs") == [["job", "running", "2"]]
        state = run.state_dict()
        train(run, [9, 11])
        train(run, [1], "late")
        browser.until(lambda: described(browser), [[1, 0, 4, 3, 11], [1, 5, 5, 1, 1]])
        run.load_state_dict(state)
        train(run, [2, 1])
        browser.type("#filter", "loss")
        browser.until(lambda: described(browser), [[1, 0, 4, 1, 5]])
    browser.until(lambda: rows(browser, "#runs"), [["job", "finished", "4"]])

    browser.click(browser.place("#superseded"))
    browser.focus(CHART)
    browser.press("End")
    assert readings(browser) == [["job (superseded)", "4", "11"], ["job", "4", "1"]]
    browser.press("ArrowLeft")
    assert "at step 3" in browser.texts("#tooltip p")[0], "the event of the rollback"
    browser.click(browser.place("#superseded"))

    with steptally.Run(tmp_path / "fork") as fork:
        fork.load_state_dict(state)
        train(fork, [2.5, 2.25])
    browser.until(lambda: browser.texts(RUNS), ["fork", "job"])
    browser.click(browser.place("#runs tbody tr:last-child input"))
    browser.until(lambda: described(browser), [[1, 3, 4, 2.25, 2.5]])
    browser.click(browser.place("#parents"))
    assert described(browser) == [[2, 0, 4, 2.25, 5]]
    browser.click(browser.place(RUNS))
    assert ["Parent", "job at step 3"] in rows(browser, "#facts")

    browser.open(publish(tmp_path, "report"), "except=job&parents=1")
    assert described(browser) == [[2, 0, 4, 2.25, 5]]
    browser.open(publish(tmp_path, "report"), "except=fork&superseded=1&filter=loss")
    browser.focus(CHART)
    browser.press("End", "ArrowLeft")
    assert readings(browser) == [["job (superseded)", "3", "9"], ["job", "3", "2"]]
    assert "at step 3" in browser.texts("#tooltip p")[0]


def test_behind_a_proxy_it_works_and_says_when_the_server_is_gone(chromium, tmp_path):
    write_run(tmp_path / "job", [{"loss": 2}, {"loss": 1}])
    with chromium.server(PROGRAM, "serve", tmp_path, "--port", 0) as (server, address):
        parts = urlsplit(address)
        with chromium.server(sys.executable, "-c", PROXY, parts.port) as (_, port):
            for prefix in ("/lab/7/", "/lab/7"):
                chromium.open(f"http://localhost:{port}{prefix}?{parts.query}")
                chromium.until(lambda: described(chromium), [[1, 0, 1, 1, 2]])
                assert chromium.texts("#state") == ["Live"]
                assert chromium.complaints() == []
        chromium.open(address)
        chromium.until(lambda: described(chromium), [[1, 0, 1, 1, 2]])
        server.send_signal(signal.SIGINT)
        chromium.until(lambda: chromium.texts("#state"), ["Offline"])
        assert "does not answer" in chromium.texts("#failure")[0]
        assert chromium.texts(NAMES) == ["loss"]
    with chromium.server(PROGRAM, "serve", tmp_path, "--port", parts.port):
        chromium.until(lambda: "open the address" in chromium.texts("#failure")[0], True)
    assert chromium.seen("Runtime.exceptionThrown") == []
    chromium.go("about:blank")
