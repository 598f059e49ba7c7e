import json

import pytest

from tests.shop import CANCEL, DONE, LOOK, ORDER, SCENARIO, call, done, gives_up_if, has

ANSWER = '{"ticket": "RX-12", "total": 9.52}'


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("finish is json", "(finish ~ '.') is json"),
        ("finish is json({'required': ['total']})", "finish is json({'required': ['name']})"),
        ("('See ' ~ finish) is containing_json", "'{no}' is containing_json"),
        (r"finish is matching('\bRX-\d+')", r"finish is matching('^RX')"),
        ("finish is containing('RX')", "finish is containing('rx')"),
        ("' a ' is exactly('a')", "finish is exactly('RX-12')"),
        ("(finish | fromjson).total is near(9.5, 0.02)", "(finish | fromjson).total is near(9.5, 0.01)"),
        ("'About $1,200.' is near(1200)", "'1 or 2' is near(1)"),
        ("finish | length < 50", "(finish | fromjson).missing > 1"),
        ("calls is calling('order', {'look': {'at': 'till'} })", "calls is calling({'look': {'at': 'menu'} })"),
        ("calls is calling('look', 'order', in_order=true)", "calls is calling('order', 'look', in_order=true)"),
        ("calls is not calling('cancel')", "calls is calling('order', 'order')"),
    ],
)
def test_everyday_assertions(shop, good, bad):
    shop.patch(SCENARIO, checks={"good": good, "bad": bad})
    has(
        shop.play(CANCEL, call("look", at="till"), ORDER, done(ANSWER)),
        success=0,
        refused_calls=1,
        **{"check:good": 1, "check:bad": 0},
    )


def test_failed_check_and_goal_give_their_values_and_changing_one_costs_no_call(shop):
    shop.patch(SCENARIO, checks={"kind": "finish is like('sorry')"})
    shop.play(done("No."))
    shown = shop.cli("show", "shop").out
    assert "kind failed: finish is like('sorry'), where finish = \"No.\"" in shown
    assert "state.orders >= 1, where state.orders = 0" in shown
    shop.patch(SCENARIO, checks={"kind": "finish is like('no')"})
    assert (shop.replay().status, shop.rows()[0]["check:kind"]) == (0, 1)


def test_agent_that_never_answers_passes_no_check_on_its_answer(shop):
    shop.patch(SCENARIO, checks={"quiet": "finish is not like('secret')"})
    has(shop.play(LOOK), stop="never", **{"check:quiet": 0})


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("finish is matching('(')", "no regular expression"),
        ("finish is json({'type': 'strin'})", "schema cannot be used"),
        ("calls is not calling('ordr')", 'Did you mean "order"?'),
        ({"python": "checks.py:silent"}, "gave None"),
        ({"python": "checks.py:needy"}, 'takes "stat"'),
        ({"judge": "It is kind."}, "judge: KEY"),
    ],
)
def test_mistake_in_a_check_is_no_failure_of_the_agent(shop, check, words):
    shop.write("checks.py", "def silent(finish): pass\ndef needy(stat): return True")
    shop.patch(SCENARIO, checks={"mine": check})
    result = shop.cli("check")
    assert (result.status, words in result.err) == (2, True), result.err


def test_python_check_gives_a_reason_and_checks_are_metrics(shop):
    shop.write("checks.py", "def total(state, finish):\n    return state['orders'] == 1, f'{state} and {finish}'")
    shop.patch(SCENARIO, checks={"total": {"python": "checks.py:total"}})
    shop.two_tones(repeat=12)
    shop.experiment(gate={"drop": {"check:total": "5%"}})
    shop.server.reply = gives_up_if("brisk")
    shop.record()
    compared = shop.cli("compare", "shop", "--metric", "check:total", "--json").json
    assert (compared["difference"], compared["verdict"]) == (-1, "regressed")
    assert "{'orders': 0} and Done." in shop.cli("show", "shop", "--failed").out


def test_without_a_goal_there_is_no_early_or_late(shop):
    shop.patch(SCENARIO, goal=None)
    has(shop.play(LOOK, LOOK, DONE), success=1, stop="on_time", surplus_turns=0)
    assert {"early", "late"}.isdisjoint(shop.replay().out.split())
    shop.patch(SCENARIO, harms=None)
    assert "any answer is a success in order" in shop.replay().out


def prompts_project(folder, table, *prompts):
    folder.write("cases.csv", table)
    for name, text in zip("ab", prompts, strict=True):
        folder.write(f"{name}.txt", text)
    return folder.cli("init", "--prompts", "a.txt", "b.txt", "--cases", "cases.csv")


def test_two_prompts_and_a_table_reach_a_verdict(empty):
    rows = "".join(f'Ticket {at},"icontains: BILLING",not-regex: ^\\d\n' for at in range(14))
    assert (
        prompts_project(empty, f"Input,__expected1,__expected2\n{rows}", "Sort {{input}}", "Guess {{input}}").status
        == 0
    )
    empty.server.reply = lambda request: (
        "Billing" if request["messages"][0]["content"].startswith("Sort Ticket") else "1"
    )
    assert empty.cli("check").status == 0
    [comparison] = empty.record("--json", experiment="prompts").json["comparisons"]
    assert (comparison["difference"], comparison["beyond"]["p"] < 0.01) == (-1, True)
    assert [each["role"] for each in empty.server.requests[0]["messages"]] == ["user"]


@pytest.mark.parametrize(
    ("cell", "passed"),
    [
        ('{"b": 1}', 0),  # the answer has a line break, and promptfoo compares a cell letter for letter
        ("Hello", 0),
        ("is-json", 1),
        ("not-is-json", 0),
        ("is-json: {required: [a]}", 0),
        ("contains-any: x, b", 1),
        ("contains-all: x, b", 0),
        ("contains: B", 0),
        ('starts-with: {"', 1),
        ("contains: {{ ticket }}", 1),
        ("", ""),
    ],
)
def test_expected_column_as_promptfoo_has_it(empty, cell, passed):
    quoted = cell.replace('"', '""')
    prompts_project(empty, f'ticket,__expected\nb,"{quoted}"\nc,is-json', "One.", "Two.")
    empty.server.reply = lambda request: json.dumps({"b": 1}, indent=1).replace("{\n ", "{")
    assert empty.record("--repeat", 1, experiment="prompts").status == 0
    assert empty.rows("prompts")[0]["check:expected"] == passed


@pytest.mark.parametrize("kind", ["rouge-n: hi", "icontain: hi", "is-sql", "moderation"])
def test_kind_that_we_lack_is_refused_by_name(empty, kind):
    result = prompts_project(empty, f"ticket,__expected\nb,{kind}", "One.", "Two.")
    assert result.status == 2
    assert "cases.csv:2" in result.err
    assert kind.partition(":")[0] in result.err
