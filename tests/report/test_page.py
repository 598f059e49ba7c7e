import pytest
from playwright.sync_api import expect

from tests.server import by_turn, error, in_order
from tests.shop import DONE, ORDER, SCENARIO, TEMPLATE, VARIANTS, call, done, gives_up_if
from tests.systems.test_lookup import SIDE_BY_SIDE

pytestmark = pytest.mark.needs("chromium")
FIRST_ANSWER = "#table a.text"
MARKUP = '</script><img src="x" onerror="window.hit = 1"><script>window.hit = 1</script> $x^$'


def test_first_screen_has_the_verdict_each_variant_and_the_start_of_the_results(visit, report):
    page = visit(report, viewport={"width": 1280, "height": 720})
    expect(page.locator(".claim")).to_contain_text("tone=brisk is better than tone=plain")
    expect(page.locator(".source")).to_contain_text("scripted")
    expect(page.locator("#variants .rate b")).to_have_text(["67%", "100%"])
    expect(page.locator("#table tbody tr").first).to_be_in_viewport()
    expect(page.locator("#table tbody th").first).to_contain_text("Order one pizza, kind 2.")
    expect(page.locator("#table td.fail")).to_contain_text("Two it is.")
    expect(page.locator("#statistics table").first).to_be_hidden()
    page.locator("#variants").get_by_role("link", name="prompt").last.click()
    expect(page.locator("dialog .added")).to_have_text("+ You run a shop. Be brisk.")


def test_reader_goes_from_the_table_to_side_by_side_transcripts_in_two_clicks(visit, report):
    page = visit(report)
    page.locator(FIRST_ANSWER).first.click()
    for text in ("orders: 0 → 1", "The goal is met here", "surplus", "Violated second_order"):
        expect(page.locator("dialog")).to_contain_text(text)
    expect(page.locator("dialog .message", has_text="Two it is.")).to_have_count(1)
    page.get_by_text("Compare side by side").click()
    expect(page.locator(".heads .verdict")).to_have_text(["✗ fail", "✓ pass"])
    expect(page.locator(".first-difference h4")).to_contain_text(["Turn 3", "Turn 3"])
    page.get_by_text("Diff of the rendered prompts").click()
    expect(page.locator("dialog .removed")).to_have_text("- You run a shop. Be plain.")
    expect(page.locator("dialog .added")).to_have_text("+ You run a shop. Be brisk.")
    page.get_by_text("Exact request").first.click()
    expect(page.locator(".turn details").first).to_contain_text("Tools: order, cancel, look")
    expect(visit(report, "#" + page.url.partition("#")[2]).locator(".first-difference")).to_be_visible()


def test_episodes_can_be_filtered_and_searched(visit, report):
    page = visit(report)
    page.get_by_label("Search").fill("two IT is")
    expect(page.locator("#count")).to_have_text("10 of 60 episodes, in 1 scenario")
    page.get_by_role("link", name="Clear").click()
    page.locator("select[name=outcome]").select_option("stop: on time")
    expect(page.locator("#count")).to_have_text("50 of 60 episodes, in 3 scenarios")


def test_keyboard_alone_opens_an_episode_moves_to_the_next_case_and_closes(visit, report):
    page = visit(report)
    page.locator(FIRST_ANSWER).first.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#viewer-title")).to_have_text("order2")
    page.get_by_text("Compare side by side").press("Enter")
    page.get_by_text("Compare with another episode").press("ArrowRight")
    expect(page.locator("#viewer-title")).to_have_text("order")
    expect(page.locator(".heads .summary")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(page.locator(FIRST_ANSWER).first).to_be_focused()


def test_page_fits_a_phone_and_follows_the_dark_theme(visit, report):
    page = visit(report, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for cell in page.locator("#variants td, #table td").all():
        assert not (box := cell.bounding_box()) or box["x"] + box["width"] <= 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 25)")
    expect(page.locator("svg text").get_by_text("tone=brisk").first).to_have_css("fill", "rgb(232, 234, 237)")


def test_chart_with_nothing_to_say_is_left_out(visit, report):
    titles = visit(report).locator("figure h3").all_text_contents()
    assert "How episodes stopped" in titles
    assert "Parse errors, by kind" not in titles


def test_markup_in_a_reply_a_name_or_a_question_does_nothing(visit, shop):
    shop.two_tones()
    shop.replace(VARIANTS, "brisk", "'<img src> $x^$'")
    shop.experiment(question=MARKUP)
    shop.patch(SCENARIO, task=MARKUP)
    shop.server.reply = by_turn(call("look", at=MARKUP), MARKUP, ORDER, done(MARKUP))
    shop.cli("run", "shop", *shop.live)
    page = visit(shop.root / "reports/shop/report.html")
    page.locator(FIRST_ANSWER).first.click()
    page.get_by_text("Compare side by side").click()
    expect(page.locator("dialog .message.reply").nth(2)).to_contain_text(MARKUP)
    expect(page.locator(".question")).to_have_text(MARKUP)
    expect(page.locator("figure svg").first).to_contain_text("<img src> $x^$")
    assert (page.locator("img").count(), page.evaluate("window.hit")) == (0, None)


def test_sub_agents_nest_in_the_call_that_started_them(visit, shipped):
    shipped.play(
        "agent_functions", "architecture=function", "lookup/sum", in_order(SIDE_BY_SIDE, "return 4200;", "return 1350;")
    )
    shipped.cli("report", "agent_functions")
    page = visit(shipped.root / "reports/agent_functions/report.html")
    page.locator(FIRST_ANSWER).first.click()
    expect(page.locator(".turn .nested .turn")).to_have_count(2)


def test_first_differing_action_is_found_inside_a_sub_agent(visit, shipped):
    shipped.server.reply = in_order(
        SIDE_BY_SIDE, "return 4200;", "return 1350;", SIDE_BY_SIDE, "return 4200;", "return 7;"
    )
    shipped.cli(
        "run",
        "agent_functions",
        *shipped.live,
        "--variant",
        "architecture=function",
        "--scenario",
        "*/sum",
        "--repeat",
        2,
        "-j",
        1,
    )
    page = visit(shipped.root / "reports/agent_functions/report.html")
    page.locator(FIRST_ANSWER).first.click()
    page.get_by_text("Compare side by side").click()
    expect(page.locator(".differs > .reply pre")).to_have_text(["return 7;", "return 1350;"])


def test_episodes_that_differ_only_in_their_answer_are_not_called_the_same(visit, shop):
    shop.experiment(repeat=2)
    shop.server.reply = in_order(ORDER, done("One pizza."), ORDER, done("Two pizzas."))
    shop.cli("run", "shop", *shop.live, "-j", 1)
    page = visit(shop.root / "reports/shop/report.html")
    page.locator(FIRST_ANSWER).first.click()
    page.get_by_text("Compare side by side").click()
    expect(page.locator(".fork")).to_have_text("The same calls, but a different final answer")
    expect(page.locator(".differs h4")).to_contain_text(["Turn 2", "Turn 2"])


def test_variant_that_was_all_errors_is_named_in_the_answer(visit, shop):
    shop.two_tones()
    shop.server.reply = by_turn(ORDER, DONE)
    shop.record("--variant", "tone=brisk")
    shop.cli("run", "shop")
    claim = visit(shop.root / "reports/shop/report.html").locator(".claim")
    expect(claim).to_have_text("Nothing could be compared: every episode of tone=plain ended in an error.")


def test_errors_are_plain_to_see(visit, shop):
    shop.server.reply = by_turn(error(401, "Bad key"))
    shop.cli("run", "shop", *shop.live)
    expect(visit(shop.root / "reports/shop/report.html").locator(".cautions")).to_contain_text(
        "1 episode of 1 ended in an error"
    )


def test_gate_and_two_runs_each_get_a_page(visit, shop):
    shop.experiment(repeat=10)
    shop.server.reply = gives_up_if("hurry")
    shop.record()
    shop.commit()
    shop.replace(TEMPLATE, "shop", "shop in a hurry")
    shop.cli("gate", "shop", "--against", "main", *shop.live, "--no-report")
    shop.cli("report", "shop-gate")
    page = visit(shop.root / "reports/shop-gate/report.html")
    expect(page.locator(".claim")).to_contain_text("Regressed against main")
    expect(page.locator(".diff")).to_contain_text("+You run a shop in a hurry.")
    shop.cli("report", "shop", "shop-gate", "--out", "both.html")
    expect(visit(shop.root / "both.html").locator(".claim")).to_contain_text(
        "default (now) is worse than default (before)"
    )
