"""Playwright drives only its own build of Firefox, so this speaks WebDriver BiDi to the system's."""

import asyncio
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest

pytestmark = [pytest.mark.needs("firefox-esr"), pytest.mark.slow]


class Firefox:
    def __init__(self, socket):
        self.socket, self.sent, self.errors, self.context = socket, 0, [], None

    async def send(self, method, **params):
        self.sent += 1
        await self.socket.send_json({"id": self.sent, "method": method, "params": params})
        while (message := await self.socket.receive_json(timeout=60)).get("id") != self.sent:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    async def open(self, url):
        await self.send("session.new", capabilities={})
        await self.send("session.subscribe", events=["log.entryAdded"])
        self.context = (await self.send("browsingContext.create", type="tab"))["context"]
        await self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    async def find(self, selector, text=""):
        """Waits for an element that holds the text."""
        script = (
            "(selector, text) => [...document.querySelectorAll(selector)].find((e) => e.textContent.includes(text))"
        )
        arguments, deadline = [{"type": "string", "value": each} for each in (selector, text)], time.monotonic() + 20
        while time.monotonic() < deadline:
            found = await self.send(
                "script.callFunction",
                functionDeclaration=script,
                arguments=arguments,
                awaitPromise=False,
                target={"context": self.context},
            )
            if element := found["result"].get("sharedId"):
                return {"sharedId": element}
            await asyncio.sleep(0.05)
        pytest.fail(f"No {selector} holds {text!r}. Errors: {self.errors}")

    async def act(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        await self.send("input.performActions", context=self.context, actions=[source])

    async def click(self, selector, text=""):
        origin = {"type": "element", "element": await self.find(selector, text)}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        await self.act("pointer", move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0})

    async def press(self, keys):
        await self.act("key", *({"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")))


@pytest.fixture
def firefox_address(tmp_path):
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')  # so that it reports to nobody
    command = ["firefox-esr", "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"HOME": str(tmp_path)}
    ) as process:
        try:
            yield next(found[0] for line in process.stderr if (found := re.search(r"ws://127\.0\.0\.1:\d+", line)))
        finally:
            process.terminate()


def test_main_path(firefox_address, report):
    async def read():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{firefox_address}/session") as socket:
            page = Firefox(socket)
            await page.open(report.as_uri())
            await page.find("#count", "60 of 60 episodes")
            await page.click("#tabs a", "Failures")
            await page.find("#count", "in 1 scenario")
            await page.click("#table td.fail a.text")
            await page.find("dialog[open]", "Violated second_order")
            await page.click("dialog header a", "Compare side by side")
            await page.find(".first-difference", "Turn 3")
            await page.click("dialog header button", "Close")
            await page.find("dialog:not([open])")
            await page.click("#filters input")
            await page.press("two is")
            await page.find("#count", "10 of 60 episodes")
            return page.errors

    with ThreadPoolExecutor(1) as thread:  # Playwright may hold this thread's event loop
        assert thread.submit(asyncio.run, read()).result() == []
