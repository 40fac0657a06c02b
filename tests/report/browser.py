"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import subprocess
from itertools import count

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe --window-size=1440,1000"
)


class Browser:
    def __init__(self, program, folder):
        self._folder, self._ids, self._session = folder, count(1), {}
        flags = [*FLAGS.split(), f"--user-data-dir={folder / 'profile'}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null', "sh", program, *flags, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._unread, self.events = b"", []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium ended"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        self.events.append(message := json.loads(text))
        return message

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != request["id"]:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def told(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, html, fragment="", scripts=True):
        path = self._folder / f"{next(self._ids)}.html"
        path.write_text(html, encoding="utf-8")
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri() + fragment)
        while not self.told("Page.loadEventFired"):
            self._receive()

    def value(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        """Of the elements that a reader can see."""
        return self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter(each => each.checkVisibility({visibilityProperty: true}))"
            ".map(each => (each.innerText ?? each.textContent).replace(/\\s+/g, ' ').trim())"
        )

    def follow(self, selector):
        self.value(
            "new Promise(done => { addEventListener('hashchange', () => done());"
            f"document.querySelector({json.dumps(selector)}).click() }})"
        )

    def enter(self, name, text):
        self.value(
            f"{{ const control = document.querySelector('[name={name}]');"
            f"control.value = {json.dumps(text)};"
            "control.dispatchEvent(new Event('input', {bubbles: true})) }"
        )

    def close(self):
        self._process.stdin.close()  # Chromium ends when its pipe does
        self._process.wait()
        self._process.stdout.close()
