import html
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.server import by_turn, turn_of
from tests.shop import DONE, LOOK, ORDER, ROOT, SCENARIO, TEMPLATE, Folder, Shop, done

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.slow]


def shipped_page(visit, tmp_path, experiment, *words):
    assert Folder(ROOT, None).cli("run", experiment, "--out", tmp_path, *words).status == 0
    return visit(tmp_path / "report.html")


def test_cause_leads_to_its_episodes_at_the_turn_that_caused_it(visit, report):
    page = visit(report)
    page.locator("#why li a").first.click()
    expect(page.locator("#count")).to_contain_text("10 of 60 episodes")
    page.locator("#table td:not(.aside) a.text").first.click()
    expect(page.locator(".turn.asked h4")).to_contain_text("Turn 3")
    expect(page.locator(".turn.asked")).to_be_in_viewport()


def test_harm_is_marked_on_the_role_that_wrote_it(visit, tmp_path):
    page = shipped_page(visit, tmp_path, "routing", "--variant", "router=rule")
    page.locator("select[name=outcome]").select_option("harm: leaked")
    page.locator("#table td:not(.aside) a.text").first.click()
    expect(page.locator(".turn:has(> .milestone:text('Violated leaked')) > h4")).to_contain_text(
        re.compile("friendly|suspicious")
    )


def test_tip_shows_its_text_and_role_and_leads_to_its_chat(visit, tmp_path):
    page = shipped_page(visit, tmp_path, "experience", "--variant", "experience=coder", "--repeat", 1)
    page.locator("#table td:not(.aside) a.text").first.click()
    text = page.locator(".tip pre").first.text_content()
    expect(page.locator(".tip").first).to_contain_text("Shown to CodeInterpreter")
    page.locator(".tip a").first.click()
    expect(page.locator("dialog .card")).to_contain_text(["User: "])
    expect(page.locator("dialog .card")).to_contain_text(text)


def test_search_finds_words_apart_and_in_the_prompt_and_marks_them(visit, report):
    page = visit(report)
    page.get_by_label("Search").fill("placed brisk. ")
    expect(page.locator("#count")).to_contain_text("30 of 60 episodes")
    page.locator("#table td:not(.aside) a.text").first.click()
    expect(page.locator("mark:text('brisk.')")).to_be_visible()
    expect(page.locator("mark:text('placed')").first).to_be_visible()


def test_back_the_top_links_and_a_reload_keep_the_view(visit, report):
    page = visit(report)
    page.get_by_label("Search").press_sequentially("kind")
    page.locator("select[name=outcome]").select_option("any harm")
    expect(page.locator("#count")).to_contain_text("10 of 60 episodes")
    page.go_back()
    expect(page.locator("#count")).to_contain_text("40 of 60 episodes")
    expect(page.get_by_label("Search")).to_be_in_viewport()
    page.locator("nav").get_by_text("Statistics").click()
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("kind")
    expect(page.locator("#statistics h2")).to_be_in_viewport()
    expect(visit(report, "#episode=tone%3Dpl").locator("#lost")).to_contain_text("This link is damaged")


def test_side_by_side_has_the_baseline_on_the_left_whichever_was_opened(visit, report):
    page = visit(report, "#episode=tone%3Dbrisk|order2|7", viewport={"width": 900, "height": 400})
    page.get_by_text("Compare side by side").click()
    expect(page.locator(".heads .summary")).to_contain_text(["failtone=plaintrial 7", "passtone=brisktrial 7"])
    page.get_by_text("Diff of the rendered prompts").click()
    expect(page.locator("dialog .added")).to_have_text("+ You run a shop. Be brisk.")
    page.locator("dialog .card").last.scroll_into_view_if_needed()
    expect(page.locator(".heads b").first).to_be_in_viewport()


def gate_page(shop, scenarios, trials, failing):
    """After the change, the agent gives up in the first `failing` scenarios."""
    shop.patch(SCENARIO, task="Order pizza {{ number }}.", cases=[{"number": number} for number in range(scenarios)])
    shop.experiment(repeat=trials)

    def model(request):
        number = int(re.search(r"\d+", request["messages"][1]["content"])[0])
        return DONE if "hurry" in str(request) and number < failing else by_turn(ORDER, DONE)(request)

    shop.server.reply = model
    shop.commit()
    shop.replace(TEMPLATE, "shop", "shop in a hurry")
    verdict = shop.cli("gate", "shop", "--against", "main", "--json", *shop.live).json["verdict"]
    return verdict, shop.root / "reports/shop-gate/report.html"


def test_gate_with_many_scenarios_fits_a_phone(visit, shop):
    page = visit(gate_page(shop, 70, 1, 30)[1], viewport={"width": 360, "height": 700})
    for cell in page.locator(".table td").all():
        assert not (box := cell.bounding_box()) or box["x"] + box["width"] <= 360
    expect(page.locator("#why")).to_contain_text("Causes that grew")
    page.locator("#table .more").click()
    expect(page.locator("#table tbody tr")).to_have_count(70)


@settings(max_examples=6)
@given(st.integers(1, 12), st.integers(1, 3), st.integers(0, 12))
@example(12, 1, 6)
def test_no_two_parts_of_a_gates_page_disagree(tmp_path_factory, server, scenarios, trials, failing):
    verdict, path = gate_page(Shop(tmp_path_factory.mktemp("shop"), server), scenarios, trials, failing)
    page = re.sub(r"<(script|style).*?</\1>", "", path.read_text(), flags=re.DOTALL)
    tones = set(re.findall(r'class="(?:answer )?(good|bad)"', page)) | set(re.findall(r"var\(--(good|bad)\)", page))
    assert tones == {"regressed": {"bad"}, "no_regression": {"good"}, "inconclusive": set()}[verdict]
    assert not re.search(r"is (worse|better) than \w+ \(|(worse|better) \(|\d+ trials of each", html.unescape(page))


def test_large_run_with_long_transcripts_can_be_searched(visit, shop):
    shop.experiment(repeat=220, limits={"turns": 12})
    shop.server.reply = lambda request: (
        done(f"word{len(shop.server.requests)}x " * 300) if turn_of(request) == 9 else LOOK
    )
    shop.cli("run", "shop", *shop.live)
    page = visit(shop.root / "reports/shop/report.html")
    expect(page.locator("#variants")).not_to_contain_text("–")  # one scenario gives no interval for others
    page.get_by_label("Search").fill("word2200x")
    expect(page.locator("#count")).to_contain_text("1 of 220 episodes")
