import csv
import json
import re

import pytest
from playwright.sync_api import expect

from tests.datasets.table import asked, project
from tests.scorers.test_judge_and_user import FAIL, cast
from tests.server import Server, by_turn, error, in_order
from tests.shop import DONE, ORDER, SCENARIO, TEMPLATE, Folder, done

pytestmark = pytest.mark.needs("chromium")
FORMULA = '=HYPERLINK("x")'


def answer(request):
    """Both prompts are wrong on case 0. The second is wrong on cases 1 to 3 too, and the first on case 4."""
    prompt, number = asked(request).split()
    right, wrong = ("spam", "ham") if int(number) % 2 else ("ham", "spam")
    if number == "0":
        return FORMULA
    return wrong if number in {"A": ["4"], "B": ["1", "2", "3"]}[prompt] else right


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = "".join(f"c{at},{at},{'de' if at < 10 else 'en'},{'spam' if at % 2 else 'ham'}\n" for at in range(140))
    files = {
        "prompt_a.txt": "A {{ text }}",
        "prompt_b.txt": "B {{ text }}",
        "cases.csv": f"id,text,language,label\n{rows}",
    }
    with Server() as server:
        mine = project(Folder(tmp_path_factory.mktemp("table"), server), files)
        mine.run(answer)
        server.shutdown()
    mine.cli("report", "prompts")
    return mine.root / "reports/prompts/report.html"


def names(page):
    return page.locator("#table tbody .name")


def test_tabs_and_filters_have_counts_that_hold(visit, table):
    page = visit(table)
    tabs = ["All 140", "Failures 5", "Disagreements 4", "Regressions 3", "Improvements 1"]
    expect(page.locator("#tabs a")).to_have_text(tabs)
    page.locator("#tabs").get_by_text("Regressions").click()
    expect(names(page)).to_contain_text(["c1", "c2", "c3"])
    page.get_by_label("Class", exact=True).select_option("spam")
    expect(names(page)).to_contain_text(["c1", "c3"])
    expect(page.locator("#tabs a").first).to_have_text("All 70")
    page.get_by_label("Slice", exact=True).select_option(label="language=en (130 cases)")
    expect(page.locator("#table")).to_have_text("Nothing matches.")


def test_every_linked_count_leads_to_that_many_episodes(visit, table):
    page = visit(table)
    links = page.locator(":is(#variants, #breakdown) td a, #why li b").filter(has_text=re.compile(r"^[\d,]+$"))
    assert links.count() > 10
    for link in links.all():
        link.click()
        count = link.text_content()
        expect(page.locator("#count")).to_have_text(re.compile(f"^{count} of 280 episodes|in {count} cases$"))


def test_table_sorts_by_case_and_by_a_variant(visit, table):
    page = visit(table)
    for last in ("c0", "c139"):
        page.locator("#table thead a").first.click()
        expect(names(page).first).to_have_text(re.compile(f"{last}$"))
    page.locator("#table thead a").nth(1).click()
    expect(page.locator("#table tbody tr:nth-child(-n+2) td:nth-of-type(1) .verdict")).to_have_text(["✗ fail"] * 2)


def test_view_is_exported_as_csv_in_which_no_answer_is_a_formula(visit, table):
    page = visit(table, "#outcome=failure&label=ham")
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["answer"] for row in rows) == [f"'{FORMULA}", f"'{FORMULA}", "spam", "spam"]
    assert {(row["result"], row["label"]) for row in rows} == {("fail", "ham")}


def test_single_reply_has_no_stop_labels(visit, table):
    text = visit(table).locator("main").text_content()
    assert not re.search(r"on time|\b[Ee]arly|pass\^", text)


def test_reload_keeps_the_rows_that_were_asked_for_and_the_place(visit, table):
    page = visit(table)
    page.get_by_text("Show more").click()
    expect(names(page)).to_have_count(125)
    names(page).nth(100).scroll_into_view_if_needed()
    page.wait_for_url(re.compile(r"at=[^&]*c(9|10)\d"))
    page.reload()
    expect(names(page).nth(100)).to_be_in_viewport()
    expect(names(visit(table, "#" + page.url.partition("#")[2])).nth(100)).to_be_in_viewport()


def test_closed_episode_leaves_no_dead_press_of_back(visit, table):
    page = visit(table)
    page.locator("#tabs").get_by_text("Failures").click()
    expect(names(page)).to_have_count(5)
    page.locator("#table a.text").first.click()
    page.get_by_text("Next →").click()
    page.get_by_role("button", name="Close").click()
    page.wait_for_url(lambda url: "episode" not in url)
    page.go_back()
    expect(names(page)).to_have_count(25)


def test_words_that_differ_are_marked_side_by_side(visit, table):
    page = visit(table, "#show=improvements")
    page.locator("#table a.text").first.click()
    page.get_by_text("Compare side by side").click()
    expect(page.locator("dialog .reply ins")).to_have_text(["spam", "ham"])


def test_failed_check_shows_what_was_expected_what_came_and_the_judges_reason(visit, shop):
    shop.patch(SCENARIO, checks={"kind": {"judge": "It is kind."}, "thanks": "'Thanks' in finish"})
    cast(shop, by_turn(ORDER, done("Go away.")), judge=by_turn(FAIL))
    shop.cli("run", "shop", *shop.live)
    page = visit(shop.root / "reports/shop/report.html")
    expect(page.locator("#table .tag.bad")).to_have_text(["✗ kind", "✗ thanks"])
    page.locator("#table a.text").click()
    judged, plain = page.locator(".check.bad").first, page.locator(".check.bad").last
    expect(judged.locator("pre")).to_have_text(["It is kind.", json.loads(FAIL)["reason"], "Go away."])
    expect(plain.locator("pre")).to_contain_text(["'Thanks' in finish", "Go away."])


def test_failures_are_counted_and_exported_without_the_passes_beside_them(visit, table):
    expect(visit(table, "#show=failures").locator("#count")).to_have_text("6 of 280 episodes, in 5 cases")


def test_trials_with_one_number_are_not_compared(visit, shop):
    shop.two_tones(repeat=2)
    shop.server.reply = in_order(DONE, ORDER, DONE, ORDER, DONE, DONE)
    shop.cli("run", "shop", *shop.live, "-j", 1)
    tabs = visit(shop.root / "reports/shop/report.html").locator("#tabs a")
    expect(tabs).to_have_text(["All 2", "Failures 2", "Disagreements 0", "Regressions 0", "Improvements 0"])


def test_error_in_one_variant_hides_neither_the_label_nor_the_rate_on_all_cases(visit, empty):
    files = {
        "prompt_a.txt": "A {{ text }}",
        "prompt_b.txt": "B {{ text }}",
        "cases.csv": "text,label\n0,ham\n1,spam\n2,ham\n",
    }
    mine = project(empty, files)
    mine.server.reply = lambda request: error(400, "No.") if asked(request) == "B 1" else "ham"
    mine.cli("run", "prompts", *mine.live, "--repeat", 1)
    page = visit(mine.root / "reports/prompts/report.html", "#label=spam")
    expect(page.locator("#count")).to_have_text("2 of 6 episodes, in 1 case")
    expect(page.locator("#variants .aside")).to_have_text("On the cases that are compared. On all its own, 67%.")


def test_gate_sets_each_variant_against_its_stored_results_and_not_against_another(visit, shop):
    shop.two_tones()
    shop.server.reply = lambda request: (
        DONE if re.search("plain|hurry", str(request)) else by_turn(ORDER, DONE)(request)
    )
    shop.cli("baseline", "shop", *shop.live)
    shop.replace(TEMPLATE, "shop", "shop in a hurry")
    assert shop.cli("gate", "shop", *shop.live).status == 1
    page = visit(shop.root / "reports/shop-gate/report.html")
    expect(page.locator("#tabs")).to_contain_text(re.compile(r"Regressions [1-9]\d*Improvements 0"))
    expect(page.locator("#variants .tag")).to_have_count(0)
