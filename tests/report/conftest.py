import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.server import Server, by_turn
from tests.shop import DONE, LOOK, ORDER, Shop, done


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a file or a served page. At the end, none may have logged an error or asked for anything elsewhere."""
    complaints, pages = [], []

    def visit(path, address="", **options):
        start = path if isinstance(path, str) else path.as_uri()
        pages.append(page := browser.new_page(**options))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: request.url.startswith((start, "blob:")) or complaints.append(request.url))
        page.goto(start + address)
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with Server() as server:
        shop = Shop(tmp_path_factory.mktemp("shop"), server)
        shop.two_tones(scenarios=3, repeat=10)
        hasty, steady = by_turn(LOOK, ORDER, ORDER, done("Two it is.")), by_turn(LOOK, ORDER, DONE)
        server.reply = lambda request: (hasty if "plain" in str(request) and "kind 2" in str(request) else steady)(
            request
        )
        shop.record()
        server.shutdown()
    shop.cli("report", "shop")
    return shop.root / "reports/shop/report.html"


@pytest.fixture
def view():
    """Starts `harness view` in a project, and returns its address. At the end it must have printed no error."""
    servers = []

    def view(project):
        servers.append(server := project.spawn("view", "--port", 0, "--no-open"))
        return re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]

    yield view
    for server in servers:
        server.terminate()
        assert server.communicate(timeout=20)[1] == ""
