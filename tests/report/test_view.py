import http.client
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.report.test_page import MARKUP
from tests.scorers.test_judge_and_user import PASS, cast
from tests.server import by_turn, turn_of
from tests.shop import DONE, ORDER, SCENARIO, TEMPLATE, done, gives_up_if, only_on_posix

in_chromium = pytest.mark.needs("chromium")


def ask(address, path, form=None, **headers):
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
    headers = {"Content-Type": "application/x-www-form-urlencoded", **headers}
    connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def form_at(address, path):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', ask(address, path)[1])) | {"answer": "no"}


def labels_in(shop):
    return [json.loads(line) for line in shop.read("labels/shop.jsonl").splitlines()]


@pytest.fixture
def judged(shop):
    shop.patch(SCENARIO, checks={"kind": {"judge": "It is kind."}})
    shop.two_tones(scenarios=3)
    cast(
        shop,
        lambda request: done(f"{MARKUP} {len(shop.server.requests)}") if turn_of(request) else ORDER,
        judge=by_turn(PASS),
    )
    shop.record("-j", 1)
    return shop


@in_chromium
def test_list_has_earlier_runs_and_any_two_open_side_by_side(shop, view, visit):
    shop.experiment(repeat=10)
    shop.server.reply = gives_up_if("hurry")
    shop.record()
    shop.replace(TEMPLATE, "shop", "shop in a hurry")
    shop.record()
    page = visit(view(shop))
    expect(page.locator("#runs tbody th")).to_have_text(["shop", "shop~1"])
    expect(page.locator("#runs .tag b")).to_have_text(["0%", "100%"])
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".claim")).to_contain_text("default (shop) is worse than default (shop~1)")
    page.get_by_text("All runs").click()
    page.get_by_role("link", name="shop", exact=True).click()
    page.get_by_text("Show them").click()
    expect(page.locator("#table td").first).to_contain_text("was 10 of 10")


@in_chromium
def test_run_in_progress_fills_and_gets_its_verdict_only_at_the_end(shop, view, visit):
    shop.two_tones(scenarios=2)
    allowed = threading.Semaphore(0)
    shop.server.reply = lambda request: allowed.acquire(timeout=60) and by_turn(ORDER, DONE)(request)
    page = visit(view(shop))
    expect(page.locator("main")).to_contain_text("There is no run")
    run = shop.spawn("run", "shop", *shop.live, "-j", 1)
    try:
        page.get_by_role("link", name="shop", exact=True).click()
        expect(page.locator(".claim")).to_contain_text("Running: 0 of 4 episodes so far", timeout=30_000)
        allowed.release(2)
        expect(page.locator(".claim")).to_contain_text("Running: 1 of 4 episodes so far", timeout=30_000)
        expect(page.locator("#table td.pass")).to_have_count(1)
    finally:
        allowed.release(100)
        run.communicate(timeout=60)
    expect(page.locator("#table td.pass")).to_have_count(4, timeout=30_000)
    expect(page.locator(".claim")).not_to_contain_text("Running", timeout=30_000)
    assert not list(shop.root.glob("reports/shop/.*"))


@in_chromium
def test_labels_are_given_blind_and_saved_where_the_command_saves_them(judged, view, visit):
    page = visit(view(judged))
    page.get_by_text("Label").click()
    for number in range(1, 7):
        expect(page.locator("body[data-ready] h1")).to_have_text(f"Question {number} of 6")
        assert not re.search("tone=|brisk|As I see it", page.content())
        expect(page.locator(".message.agent")).to_contain_text(MARKUP)
        assert (page.locator("img").count(), page.evaluate("window.hit")) == (0, None)
        page.keyboard.press("n")
    page.get_by_text("Change the last answer").click()
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("h1")).to_have_text("Every question is answered")
    assert [each["passed"] for each in labels_in(judged)] == [False] * 5 + [True]
    agreement = json.loads(judged.read("reports/shop/summary.json"))["judge"]["agreement"]
    assert sum(each["fails"] for each in agreement) == 5
    assert "6 of 6 questions are answered" in judged.cli("label", "shop").out


def test_two_servers_that_label_at_once_lose_no_answer(judged, view):
    addresses = [view(judged), view(judged)] * 3
    forms = [form_at(address, f"/label?run=shop&number={at}") for at, address in enumerate(addresses, 1)]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda address, form: ask(address, "/label", form, Origin=address), addresses, forms))
    assert {status for status, _ in answers} == {303}
    assert len(labels_in(judged)) == 6


def test_write_is_taken_only_from_its_own_page(judged, view):
    address = view(judged)
    form = form_at(address, "/label?run=shop")
    assert ask(address, "/label", form)[0] == 403
    assert ask(address, "/label", form, Origin="http://elsewhere.invalid")[0] == 403
    assert ask(address, "/label", form | {"token": "é"}, Origin=address)[0] == 403
    assert ask(address, "/label", form | {"question": "0"}, Origin=address)[0] == 409
    assert not (judged.root / "labels").exists()


def test_another_host_name_is_refused(judged, view):
    address = view(judged)
    for host in ("elsewhere.invalid", "localhost.elsewhere.invalid:80", "localhost:80@elsewhere.invalid", ""):
        assert ask(address, "/", Host=host)[0] == 403
    assert ask(address, "/", Host="localhost:9000")[0] == 200  # as through a forwarded port


@only_on_posix("links that any user may make")
def test_nothing_outside_the_run_folders_is_served(shop, view):
    shop.server.reply = by_turn(ORDER, DONE)
    shop.record()
    shop.replay("--out", "private")
    (shop.root / "reports/linked").symlink_to(shop.root / "private")
    address = view(shop)
    assert ask(address, "/run?run=shop")[0] == 200
    paths = ["/harness.yaml", "/../harness.yaml", "/reports/shop/summary.json", "/compare?before=shop&after=../private"]
    paths += [f"/run?run={name}" for name in ("linked", "../private", "shop/../../private", shop.root / "private", "")]
    assert {path: ask(address, path)[0] for path in paths} == dict.fromkeys(paths, 404)


def test_damaged_run_is_listed_and_its_page_says_what_is_wrong(shop, view):
    shop.server.reply = by_turn(ORDER, DONE)
    shop.record()
    shop.write("reports/shop/summary.json", "{")
    address = view(shop)
    assert "damaged" in ask(address, "/")[1]
    assert "this is not the summary of a run" in ask(address, "/run?run=shop")[1]


def test_port_that_is_taken_is_named(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = shop.cli("view", "--no-open", "--port", taken.getsockname()[1])
    assert result.status == 2
    assert "harness view --port 0" in result.err


def test_second_answer_to_one_question_is_shown_the_first_and_replaces_nothing(judged, view):
    address = view(judged)
    form = form_at(address, "/label?run=shop")
    ask(address, "/label", form, Origin=address)
    ask(address, "/label", form | {"answer": "yes"}, Origin=address)
    assert [each["passed"] for each in labels_in(judged)] == [False]
    assert "This already has the answer <b>no</b>" in ask(address, "/label?run=shop&number=1")[1]


@only_on_posix("SIGTERM that lets a process clean up")
def test_recording_that_was_stopped_is_not_taken_for_the_run_before_it(shop, view):
    shop.server.reply = by_turn(ORDER, DONE)
    shop.record()
    asked, allowed = threading.Event(), threading.Event()
    shop.server.reply = lambda request: asked.set() or (allowed.wait(60) and DONE)
    address, run = view(shop), shop.spawn("run", "shop", *shop.live, "--fresh")
    assert asked.wait(60)
    assert "Running: 0 of 1 episode" in ask(address, "/run?run=shop")[1]
    run.terminate()
    run.communicate(timeout=60)
    allowed.set()
    assert "A recording was stopped before it ended." in ask(address, "/run?run=shop")[1]
