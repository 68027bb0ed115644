"""Drives headless Chromium over its debugging pipe, in a network namespace with no way out."""

import base64
import contextlib
import itertools
import json
import os
import subprocess
import time
from pathlib import Path

# Chromium takes its commands on descriptor 3, and answers on 4.
START = 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@" 3<&0 4>&1 1>&2'
LAUNCHER = ["unshare", "--map-root-user", "--net", "sh", "-c", START, "sh"]
FLAGS = [
    "--headless",
    "--no-sandbox",
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--remote-debugging-pipe",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "End": 35, "Home": 36}
KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
SHIFT = 8
PATIENCE = 60  # Seconds.


class Browser:
    def __init__(self, profile):
        self.process = subprocess.Popen(
            [*LAUNCHER, "chromium", *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "HOME": str(profile)},
        )
        self.numbers = itertools.count(1)
        self.unread = b""
        self.events = []
        self.session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.send(f"{domain}.enable")

    def close(self):
        self.session = {}
        self.send("Browser.close")
        self.process.communicate()

    @contextlib.contextmanager
    def server(self, *command):
        """Runs a server in the browser's network. Gives it and the first line that it prints."""
        enter = ["nsenter", f"--target={self.process.pid}", "--user", "--net"]
        words = [*enter, "--preserve-credentials", *map(str, command)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process, process.stdout.readline().strip()
            finally:
                process.terminate()

    def receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium has ended"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def send(self, method, **parameters):
        number = next(self.numbers)
        request = {"id": number, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def go(self, address):
        self.events.clear()
        self.send("Page.navigate", url=address)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def open(self, place, view="", width=1400, height=1000):
        """`place` is an address or a Path, and `view` is what follows the #."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.go("about:blank")
        address = place.resolve().as_uri() if isinstance(place, Path) else place
        self.go(f"{address}#{view}" if view else address)
        self.settle()

    def evaluate(self, expression):
        reply = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def settle(self):
        """Waits until the page has had nothing to do for some frames."""
        self.evaluate("""(async () => {
            for (let calm = 0; calm < 3; calm = document.body.ariaBusy === 'true' ? 0 : calm + 1)
                await new Promise(requestAnimationFrame);
        })()""")

    def until(self, look, expected):
        deadline = time.monotonic() + PATIENCE
        while (found := look()) != expected:
            assert time.monotonic() < deadline, f"{found} is not {expected}"
            time.sleep(0.02)

    def texts(self, selector):
        """Of the elements that are shown."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter(e => e.checkVisibility()).map(e => e.innerText)"
        )

    def place(self, selector, across=0.5, down=0.5):
        found = f"document.querySelector({json.dumps(selector)})"
        box = self.evaluate(f"{found}.getBoundingClientRect().toJSON()")
        return {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}

    def mouse(self, kind, place, **more):
        self.send("Input.dispatchMouseEvent", type=f"mouse{kind}", **place, **more)

    def hover(self, place):
        self.mouse("Moved", place)
        self.settle()

    def drag(self, start, end, clicks=1):
        self.mouse("Moved", start)
        self.mouse("Pressed", start, button="left", clickCount=clicks)
        self.mouse("Moved", end, button="left", buttons=1)
        self.mouse("Released", end, button="left", clickCount=clicks)
        self.settle()

    def click(self, place, clicks=1):
        self.drag(place, place, clicks)

    def type(self, selector, text):
        self.click(self.place(selector), clicks=3)
        self.send("Input.insertText", text=text)
        self.settle()

    def press(self, *keys, modifiers=0):
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            named = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            for kind in ("keyDown", "keyUp"):
                self.send(
                    "Input.dispatchKeyEvent", type=kind, text=text, modifiers=modifiers, **named
                )
            self.settle()

    def focus(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")

    def choose(self, selector, typed):
        """Picks the option of a list by typing its start."""
        self.focus(selector)
        self.press(*typed)

    def download(self, selector, folder):
        """The file that a click on the element saves in a new `folder`."""
        self.send("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        self.click(self.place(selector))
        self.until(lambda: [path.suffix != ".crdownload" for path in folder.glob("[!.]*")], [True])
        return next(folder.glob("[!.]*"))

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))

    def complaints(self):
        """The page's uncaught errors, and what the browser refused or failed to load."""
        errors = [log for log in self.seen("Log.entryAdded") if log["entry"]["level"] == "error"]
        return self.seen("Runtime.exceptionThrown") + errors

    def requests(self):
        return [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
