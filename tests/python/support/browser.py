"""Drives headless Chromium over its debugging pipe, in a network namespace with no way out."""

import base64
import itertools
import json
import os
import subprocess
from pathlib import Path

# Chromium takes its commands on descriptor 3, and answers on 4.
LAUNCHER = ["unshare", "--map-root-user", "--net", "sh", "-c", 'exec "$@" 3<&0 4>&1 1>&2', "sh"]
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

    def open(self, path, width=1400, height=1000):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.send("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.settle()

    def evaluate(self, expression):
        reply = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def settle(self):
        """Waits for the frames in which observers report and the page draws."""
        self.evaluate(
            "(async () => { for (const _ of Array(4)) await new Promise(requestAnimationFrame) })()"
        )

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

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))

    def complaints(self):
        """The page's uncaught errors, and what the browser refused or failed to load."""
        errors = [log for log in self.seen("Log.entryAdded") if log["entry"]["level"] == "error"]
        return self.seen("Runtime.exceptionThrown") + errors

    def requests(self):
        return [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
