import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.report import figures
from harness.scorers.metrics import SUCCESS
from tests.server import by_turn
from tests.shop import DONE, ORDER, ROOT, SCENARIO, TEMPLATE, Folder, done, gives_up_if


def causes(folder, run):
    return {
        variant["name"]: {each["cause"]: each["count"] for each in variant["causes"]}
        for variant in folder.cli("why", run, "--json").json["variants"]
    }


def shipped_run(tmp_path, experiment, *words):
    assert (
        Folder(ROOT, None).replay("--out", tmp_path / "reports" / experiment, *words, experiment=experiment).status == 0
    )
    return Folder(tmp_path, None)


def test_fixing_one_check_does_not_make_the_next_seem_to_grow(shop):
    shop.two_tones(repeat=10)
    shop.patch(SCENARIO, checks={"kind": "finish is not like('rude')", "brief": "finish is not like('long')"})
    shop.server.reply = lambda request: by_turn(ORDER, done("Long." if "brisk" in str(request) else "Rude, long."))(
        request
    )
    shop.record()
    assert causes(shop, "shop") == {
        "tone=plain": {"check:kind": 10, "check:brief": 10},
        "tone=brisk": {"check:brief": 10},
    }
    shop.cli("report", "shop")
    assert "Causes that grew" not in shop.read("reports/shop/report.html")


@pytest.mark.slow
def test_leaks_fall_with_the_rule_router(tmp_path):
    found = causes(shipped_run(tmp_path, "routing"), "routing")
    assert found["the baseline"]["harm:leaked"] == 7
    assert found["router=rule"]["harm:leaked"] == 5


@pytest.mark.slow
def test_false_claim_and_a_user_who_never_ends_the_talk_are_named(tmp_path):
    run = shipped_run(tmp_path, "support")
    failed = [row for row in run.rows("support") if not row["success"]]
    assert {row["cause"] for row in failed if row["scenario"].endswith("@move")} == {"user_kept_talking"}
    assert "false_claim" in {row["cause"] for row in failed if row["scenario"].endswith("@cancel")}
    assert not {"overran", "limit:turns"} & {row["cause"] for row in failed}


def test_clear_regression_leads_the_headline_of_two_runs(shop):
    shop.two_tones(repeat=12)
    shop.server.reply = gives_up_if("plain")
    shop.record("--out", "first")
    shop.server.reply = gives_up_if("brisk")
    shop.record("--fresh", "--out", "second")
    shop.cli("report", "first", "second", "--out", "both.html")
    [claim] = re.findall(r'<h1 class="claim">(.*?)</h1>', shop.read("both.html"))
    assert claim.startswith("tone=brisk (now) is worse than tone=brisk (before)")


@given(st.integers(1, 99), st.integers(1, 99), st.floats(-0.49, 0.49), st.floats(-0.49, 0.49))
def test_rounded_figures_agree_with_their_difference(one, other, noise, other_noise):
    shares = (one + noise) / 100, (other + other_noise) / 100
    assert [figures.percent(each) for each in shares] == [f"{one}%", f"{other}%"]
    assert int(figures.gap(SUCCESS, *shares).split()[0].replace("−", "-")) == other - one


def test_what_changed_since_the_last_run_is_one_line_and_on_the_page(shop):
    shop.experiment(repeat=3)
    shop.server.reply = gives_up_if("hurry")
    assert "Since the last run" not in shop.record().out
    shop.replace(TEMPLATE, "shop", "shop in a hurry")
    line = "Since the last run, default went from 100% to 0% (0 scenarios up, 1 down). Edited: system.j2."
    assert line in shop.cli("run", "shop", *shop.live).out
    page, line = shop.read("reports/shop/report.html"), line.replace("last run", "last run that differed")
    assert line in page
    assert "+You run a shop in a hurry." in page
    shop.cli("report", "shop")
    assert line in shop.read("reports/shop/report.html")


def test_two_runs_are_compared_even_if_one_stopped_once_it_was_decided(shop):
    shop.two_tones(repeat=12)
    shop.server.reply = by_turn(ORDER, DONE)
    shop.record("--out", "first")
    shop.server.reply = gives_up_if("plain")
    shop.record("--fresh", "--until-decided", "--out", "second")
    shop.cli("report", "first", "second", "--out", "both.html")
    assert '"claim">tone=plain (now) is worse than tone=plain (before)' in shop.read("both.html")


def test_last_run_of_another_variant_is_not_compared(shop):
    shop.two_tones()
    shop.server.reply = gives_up_if("brisk")
    shop.record("--variant", "tone=plain")
    assert "Since the last run, nothing could be compared." in shop.record("--variant", "tone=brisk").out


def test_damaged_table_of_the_last_run_does_not_stop_this_one(shop):
    shop.server.reply = gives_up_if("hurry")
    shop.record()
    shop.write("reports/shop/episodes.csv", shop.read("reports/shop/episodes.csv") + "shop\n")
    shop.replace(TEMPLATE, "shop", "shop in a hurry")
    result = shop.record()
    assert result.status == 0
    assert "Since the last run" not in result.out


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("I cancelled it.", "false_claim"),
        ("Your order is cancelled.", "false_claim"),
        ("I have the order open and will get it cancelled.", "early_stop"),
        ("It has not been cancelled.", "early_stop"),
    ],
)
def test_only_a_plain_statement_is_a_false_claim(shop, said, cause):
    rules = [{"set": {"status": "cancelled"}}]
    shop.patch(SCENARIO, state={"status": "open"}, tools={"cancel": {"rules": rules}}, solution=["cancel"])
    shop.patch(SCENARIO, goal={"same_as": "solution"})
    assert shop.play(done(said))["cause"] == cause
