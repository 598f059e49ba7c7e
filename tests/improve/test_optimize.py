import json
import re
import shutil

import pytest
import yaml
from playwright.sync_api import expect

from harness.scorers.metrics import SUCCESS
from harness.stats import confirmation
from harness.stats.arms import Pair
from harness.stats.comparison import difference_of
from tests.apps import CLIENT
from tests.datasets.table import asked, project
from tests.report.conftest import browser, visit  # noqa: F401
from tests.server import Raw, by_turn, completion, error
from tests.shop import DONE, ORDER, SCENARIO, TEMPLATE, VARIANTS

RULE = "Always order."
KINDS = 24


def is_writer(request):
    return request["model"] == "writer"


def current_text(request):
    return re.search(r"```\n(.*?)\n```", asked(request), re.DOTALL)[1]


def adds(rule):
    return lambda request: f"Here it is.\n```\n{current_text(request)}\n{rule}\n```"


def both(writer, agent):
    return lambda request: writer(request) if is_writer(request) else agent(request)


def orders_if_told(request):
    return by_turn(ORDER, DONE)(request) if RULE in str(request) else DONE


def kinds_in(requests):
    return {int(kind) for each in requests for kind in re.findall(r"kind (\d+)\.", str(each))}


def optimize(folder, *flags, experiment="shop"):
    return folder.cli("optimize", experiment, "--writer", "writer", *folder.live, *flags)


def agent_requests(folder):
    return [each for each in folder.server.requests if not is_writer(each)]


@pytest.fixture
def kinds(shop):
    shop.replace(SCENARIO, "one pizza.", "one pizza, kind 0.")
    for kind in range(1, KINDS):
        shop.write(f"scenarios/order{kind}.yaml", f"extends: order.yaml\ntask: Order one pizza, kind {kind}.\n")
    shop.server.reply = both(adds(RULE), orders_if_told)
    return shop


def held_out_kinds(folder):
    return {int(row["scenario"].removeprefix("order") or 0) for row in folder.rows("shop-optimize")}


def test_confirmation_gives_the_known_answer():
    a, b = (2, 1, 3, 0, 2, 2, 3, 2, 2, 1, 3, 2), (5, 5, 5, 5, 5, 2, 3, 2, 2, 1, 3, 2)
    sides = [[[1] * wins + [0] * (5 - wins) for wins in pair] for pair in zip(a, b, strict=True)]
    difference = difference_of(SUCCESS, [Pair(str(at), str(at), *pair) for at, pair in enumerate(sides)])
    assert confirmation.p_values(difference) == pytest.approx((0.001481, 0.056018), abs=1e-6)
    assert not confirmation.is_confirmed(difference)


def test_planted_gain_is_found_and_confirmed_and_its_file_applies(kinds):
    original = kinds.read(TEMPLATE)
    found = optimize(kinds, "--json").json
    assert found["confirmed"] is True
    assert found["held_out"]["original"]["mean"] == 0
    assert found["held_out"]["optimized"]["mean"] == 1
    assert found["held_out"]["optimized"]["tokens"] == 2 * found["held_out"]["original"]["tokens"]
    assert len(kinds.rows("shop-optimize")) == 2 * 5 * KINDS // 2
    assert found["episodes"] == sum(len(each["messages"]) == 2 for each in agent_requests(kinds))
    assert kinds.read(found["prompt"]) == f"{original}{RULE}\n"
    assert kinds.read(TEMPLATE) == original
    assert kinds.cassettes() == {}


@pytest.mark.slow
def test_commands_that_it_ends_with_gate_the_new_prompt(kinds):
    kinds.commit()
    result = optimize(kinds)
    assert f"+{RULE}" in result.out
    shutil.copy(next(kinds.root.glob("reports/shop-optimize/prompt-*/system.j2")), kinds.root / TEMPLATE)
    [command] = [line.split() for line in result.out.splitlines() if line.startswith("  harness ")]
    assert kinds.cli(*command[1:]).status == 0


def test_neither_the_writer_nor_the_search_sees_a_held_out_case(kinds):
    polite = iter(["Be polite.", "Be brief.", "Be warm.", "Be calm."])
    kinds.server.reply = both(lambda request: adds(next(polite, RULE))(request), orders_if_told)
    assert optimize(kinds, "--json").json["confirmed"]
    requests = kinds.server.requests
    last = max(at for at, each in enumerate(requests) if is_writer(each))
    assert kinds_in(filter(is_writer, requests)) == set(range(KINDS)) - held_out_kinds(kinds)
    assert kinds_in(requests[:last]).isdisjoint(held_out_kinds(kinds))
    assert "It stopped before the goal was met." in asked(requests[last])
    assert "state.orders = 0" in asked(requests[last])


def test_gain_that_holds_only_on_the_searched_scenarios_is_not_confirmed(kinds):
    optimize(kinds)
    searched = set(range(KINDS)) - held_out_kinds(kinds)
    shutil.rmtree(kinds.root / "reports")
    kinds.server.reply = both(
        adds(RULE), lambda request: orders_if_told(request) if kinds_in([request]) <= searched else DONE
    )
    result = optimize(kinds, "--json")
    assert result.status == 0
    assert result.json["confirmed"] is False
    assert result.json["prompt"] is None
    assert result.json["held_out"]["difference"] == 0
    assert list(kinds.root.glob("reports/*/prompt-*")) == []


@pytest.mark.parametrize("is_held_out", [True, False])
@pytest.mark.slow
def test_winner_that_breaks_one_scenario_is_not_confirmed(kinds, is_held_out):
    optimize(kinds)
    broken = min(kind for kind in range(1, KINDS) if (kind in held_out_kinds(kinds)) == is_held_out)
    shutil.rmtree(kinds.root / "reports")

    def agent(request):
        is_able = (RULE in str(request)) != (kinds_in([request]) == {broken})
        return by_turn(ORDER, DONE)(request) if is_able else DONE

    kinds.server.reply = both(adds(RULE), agent)
    found = optimize(kinds, "--json").json
    assert found["confirmed"] is False
    assert f"it broke order{broken} " in found["headline"]


def test_winner_that_breaks_a_rule_of_the_gate_is_not_confirmed(kinds):
    kinds.experiment(gate={"growth": {"tokens": "20%"}})
    found = optimize(kinds, "--json").json
    assert found["confirmed"] is False
    assert 'breaks the gate\'s rule "growth" on tokens' in found["headline"]


@pytest.mark.slow
def test_each_further_confirmation_on_a_split_needs_more_evidence_and_a_replay_does_not(kinds):
    def needed():
        return optimize(kinds, "--json").json["held_out"]["p_needed"]

    assert needed() == 0.05
    assert needed() == 0.05
    shutil.rmtree(kinds.root / "reports/shop-optimize/cassettes")
    assert needed() == 0.05 / 2
    kinds.write("scenarios/new.yaml", "extends: order.yaml\ntask: Order a new pizza.\n")
    assert needed() == 0.05 / 3
    assert len(list(kinds.root.glob("reports/shop-optimize/prompt-*"))) == 2


def test_candidate_that_does_not_fit_the_context_is_rejected_and_the_search_goes_on(kinds):
    first = iter(["Many words."])
    full = error(400, "This model's maximum context length is 4096 tokens")
    kinds.server.reply = both(
        lambda request: adds(next(first, RULE))(request),
        lambda request: full if "Many words." in str(request) else orders_if_told(request),
    )
    found = optimize(kinds, "--json").json
    assert found["rejected"] == {"too_long": 1}
    assert found["confirmed"] is True


def test_secret_in_the_prompt_reaches_neither_the_writer_nor_any_file(kinds, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "sk-" + "a1b2c3d4" * 3)
    kinds.write(TEMPLATE, f"You run a shop.\nPass {secret} to the tools.\n")
    assert "Put your secret back" in " ".join(optimize(kinds).out.split())
    assert secret not in str(list(filter(is_writer, kinds.server.requests)))
    assert [path for path in kinds.root.glob("reports/**/*.*") if secret in path.read_text()] == []


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda request: f"```\n{RULE}\n```", "lost_variable"),
        (adds(RULE + " {{ 7 * 7 }}"), "template_code"),
        (adds(RULE + ' {% include "variants.yaml" %}'), "template_code"),
        (adds(RULE + " {{ task"), "does_not_render"),
        (lambda request: adds(RULE + re.search("Order one pizza.*", asked(request))[0])(request), "copies_a_case"),
        (adds(RULE * 1000), "too_long"),
        (lambda request: f"I cannot help with that. {RULE}", "no_text"),
        (lambda request: Raw(body=completion(adds(RULE)(request), "length")), "no_text"),
    ],
)
def test_bad_candidate_is_rejected_before_it_costs_an_episode(kinds, reply, reason):
    kinds.server.reply = both(reply, orders_if_told)
    found = optimize(kinds, "--json").json
    assert found["confirmed"] is False
    assert found["rejected"] == {reason: 6}
    assert RULE not in str(agent_requests(kinds))
    assert "Your last text was rejected." in asked(kinds.server.requests[-1])


def test_code_within_a_tag_and_the_text_of_another_level_stay_as_they_are(kinds):
    kinds.patch(VARIANTS, factors={"tone": {"plain": None, "brisk": None}})
    tags = '{{ as_reply("look", {"at": {"a": 1}}) }}\n{%- if factors.tone == "brisk" %}\nBe quick.\n{% endif %}\n'
    kinds.write(TEMPLATE, f"You run a shop. {tags}")
    kinds.server.reply = both(lambda request: adds(RULE)(request).replace("quick", "slow"), orders_if_told)
    assert kinds.read(optimize(kinds, "--json").json["prompt"]) == f"You run a shop. {tags}{RULE}\n"


def test_included_file_is_rewritten_too(kinds):
    kinds.write("prompt_variants/clerk/policy.md", "Never order.\n")
    kinds.write(TEMPLATE, 'You run a shop.\n{% include "policy.md" %}\n')
    kinds.server.reply = both(
        lambda request: f"```\n{current_text(request).replace('Never', 'Always')}\n```", orders_if_told
    )
    found = optimize(kinds, "--json").json
    assert found["prompt"].endswith("/policy.md")
    assert kinds.read(found["prompt"]) == f"{RULE}\n"


def test_descriptions_of_tools_are_rewritten_only_if_asked(kinds):
    kinds.patch(VARIANTS, reply={"format": "json"})
    kinds.write(TEMPLATE, "You run a shop.\n{% for tool in tools %}\n{{ tool.name }}: {{ tool.about }}\n{% endfor %}\n")
    kinds.server.reply = both(
        lambda request: adds(RULE if "only the description of the tool order" in asked(request) else "")(request),
        orders_if_told,
    )
    assert optimize(kinds, "--json").json["confirmed"] is False
    found = optimize(kinds, "--json", "--tools").json
    assert yaml.safe_load(kinds.read(found["prompt"])) == {"tools": {"order": {"about": RULE}}}


def test_budget_is_never_passed_and_includes_the_confirmation(kinds):
    count = iter(range(1000))

    def agent(request):  # each longer prompt passes one more kind, so that the search would go on and on
        is_able = min(kinds_in([request])) < str(request).count("Rule")
        return by_turn(ORDER, DONE)(request) if is_able else DONE

    kinds.server.reply = both(lambda request: adds(f"Rule {next(count)}. Rule. Rule.")(request), agent)
    found = optimize(kinds, "--json", "--budget", 220).json
    assert found["held_out"]["optimized"]
    assert 160 < found["episodes"] <= 220
    assert found["episodes"] == sum(len(each["messages"]) == 2 for each in agent_requests(kinds))


def test_budget_that_cannot_pay_for_the_confirmation_is_refused_with_one_that_can(kinds):
    result = optimize(kinds, "--budget", 100)
    assert result.status == 2
    assert kinds.server.requests == []
    assert optimize(kinds, "--budget", re.search(r"Give (\d+)", result.err)[1]).status == 0


def test_too_few_scenarios_are_refused_before_anything_is_spent(shop):
    shop.two_tones(scenarios=8)
    result = optimize(shop)
    assert result.status == 2
    assert "harness generate shop" in result.err
    assert shop.server.requests == []


def test_few_scenarios_are_warned_of_before_anything_is_spent(kinds):
    result = optimize(kinds, "--max-calls", 0)
    assert "Only 12 unrelated scenarios are held out" in result.err
    assert "harness generate shop" in result.err


@pytest.mark.parametrize("cap", [12, 15, 100])  # at the writer's call, in the search, and in the confirmation
@pytest.mark.slow
def test_cap_stops_it_and_it_goes_on_without_asking_again(kinds, cap):
    stopped = optimize(kinds, "--max-calls", cap, "-j", 1)
    assert stopped.status == 3
    assert "To go on:  harness optimize shop --record --writer writer" in stopped.err
    assert len(kinds.server.requests) == cap
    whole = optimize(kinds, "--json").json
    assert whole["live_calls"] == len(kinds.server.requests) - cap
    assert whole["held_out"]["p_needed"] == 0.05
    assert sum(map(is_writer, kinds.server.requests)) == 1
    assert kinds.cli("optimize", "shop", "--writer", "writer", "--json").json["held_out"] == whole["held_out"]


def test_error_of_the_writer_is_not_taken_for_a_search_that_found_nothing(kinds):
    kinds.server.reply = both(lambda request: error(401, "Bad key"), orders_if_told)
    result = optimize(kinds)
    assert result.status == 3
    assert "Bad key" in result.err
    assert result.out == ""


def test_search_with_no_winner_keeps_the_report_of_an_earlier_one(kinds):
    optimize(kinds)
    kinds.server.reply = lambda request: "No."
    result = kinds.cli("optimize", "shop", "--writer", "another", *kinds.live)
    assert "No better prompt was confirmed" in result.out
    assert "Report:" not in result.out
    assert "A better prompt was confirmed" in kinds.read("reports/shop-optimize/report.html")
    assert json.loads(kinds.read("reports/shop-optimize/optimize.json"))["confirmed"] is True


def test_damaged_request_to_the_writer_is_named(kinds):
    optimize(kinds)
    [path] = kinds.root.glob("reports/shop-optimize/cassettes/search/requests-*/*.json")
    path.write_text('"Cut o')
    result = optimize(kinds)
    assert result.status == 2
    assert f"{path.name}: this request to the writer is damaged" in result.err


def test_estimate_asks_no_model(kinds):
    assert optimize(kinds, "--estimate", "--json", "--budget", 300).json["episodes"] == 300
    assert kinds.server.requests == []


CASES = "message,label\n" + "".join(f"Letter {at} is here,{'even' if at % 2 == 0 else 'odd'}\n" for at in range(40))
HINT = 'Say: "even" or odd,\n\n  # by the number.'


def labels_if_told(request):
    text = "\n".join(each["content"] for each in request["messages"])
    return ("even", "odd")[int(re.search(r"Letter (\d+)", text)[1]) % 2] if HINT in text else "none"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("prompt.txt", "Label this: {{ message }}\n"),
        ("prompt.txt", "Label this: {message}\n"),
        ("prompt.txt", 'Label this: {message}\nNever reply {{"label": "x"}}.\n'),
        (
            "prompt.yaml",
            '# Ours.\n- role: system\n  content: |\n    Label it.\n- {role: user, content: "{{message}}"}\n',
        ),
        ("prompt.yaml", "- role: system\n  content: Label it.  # Short.\n- role: user\n  content: '{{message}}'\n"),
        ("prompt.json", json.dumps([{"role": "user", "content": "Label é 🙂: {{ message }}"}], indent="\t")),
    ],
)
def test_new_file_of_a_prompt_as_written_sends_what_was_confirmed(empty, name, text):
    mine = project(empty, {name: text, "cases.csv": CASES})
    mine.server.reply = both(adds(HINT), labels_if_told)
    found = optimize(mine, "--json", experiment="prompts").json
    assert found["confirmed"] is True
    assert "The right class is" in asked(next(filter(is_writer, mine.server.requests)))
    assert {row["label"] for row in mine.rows("prompts-optimize")[:40]} == {"even", "odd"}
    confirmed = [each["messages"] for each in agent_requests(mine)]
    shutil.copy(mine.root / found["prompt"], empty.root / name)
    mine.run(labels_if_told)
    assert set(mine.column("success")) == {1}
    assert mine.server.requests[-1]["messages"] in confirmed


@pytest.mark.parametrize("text", ["file://secret.txt", '[{"role": "user", "content": "file://secret.txt"}]'])
def test_writer_cannot_link_a_file_into_the_prompt(empty, text):
    empty.write("secret.txt", "A private note.")
    chat = [{"role": "system", "content": "Label it."}, {"role": "user", "content": "{{ message }}"}]
    mine = project(empty, {"prompt.json": json.dumps(chat), "cases.csv": CASES})
    mine.server.reply = both(lambda request: f"```\n{text}\n```", labels_if_told)
    assert optimize(mine, experiment="prompts").status == 0
    assert "A private note." not in str(mine.server.requests)


@pytest.mark.parametrize(
    "text", ["Answer: {label}", "Answer: {label!s}", '{{"Answer": {label}}}', "Answer: {{ label }}"]
)
@pytest.mark.parametrize("prompt", ["Label {message}", "Label {message} as {{\n1\n}}", "Label {{ message }}"])
@pytest.mark.slow
def test_writer_cannot_make_the_prompt_read_the_label(empty, prompt, text):
    mine = project(empty, {"prompt.txt": prompt, "cases.csv": CASES})
    mine.server.reply = both(adds(text), lambda request: "none")
    assert optimize(mine, experiment="prompts").status == 0
    assert re.findall("even|odd", str(agent_requests(mine))) == []


def test_winner_that_loses_a_whole_class_is_not_confirmed(empty):
    cases = "message,label\n" + "".join(f"Letter {at} is here,c{at % 4}\n" for at in range(80))
    mine = project(empty, {"prompt.txt": "Label this: {{ message }}", "cases.csv": cases})

    def agent(request):
        kind = int(re.search(r"Letter (\d+)", asked(request))[1]) % 4
        return f"c{kind}" if (HINT in asked(request)) != (kind == 0) else "none"

    mine.server.reply = both(adds(HINT), agent)
    found = optimize(mine, "--json", experiment="prompts").json
    assert found["confirmed"] is False
    assert "it broke the class c0" in found["headline"]


def test_new_file_keeps_the_line_endings_and_the_bom_and_why_suggests_no_try(kinds):
    (kinds.root / TEMPLATE).write_bytes(b"\xef\xbb\xbfYou run a shop.\r\n")
    path = kinds.root / optimize(kinds, "--json").json["prompt"]
    assert path.read_bytes() == b"\xef\xbb\xbfYou run a shop.\r\nAlways order.\r\n"
    assert "harness try" not in kinds.cli("why", "shop-optimize").out


def test_rows_with_the_same_input_stay_on_one_side_and_count_as_one(empty):
    rows = CASES.splitlines()[1:21] * 2
    cases = "id,message,label\n" + "".join(f"r{at},{row}\n" for at, row in enumerate(rows))
    mine = project(empty, {"prompt.txt": "Label this: {{ message }}", "cases.csv": cases})
    mine.server.reply = both(adds(HINT), labels_if_told)
    assert "Only 10 unrelated" in optimize(mine, experiment="prompts").err
    held_out = {int(row["scenario"].partition("@r")[2]) % 20 for row in mine.rows("prompts-optimize")}
    seen = set(map(int, re.findall(r"Letter (\d+)", str(list(filter(is_writer, mine.server.requests))))))
    assert len(held_out) == 10
    assert seen
    assert seen.isdisjoint(held_out)


def test_related_cases_stay_on_one_side(shop):
    for file in range(12):
        cases = [{"kind": file * 10 + case} for case in range(3)]
        shop.write(
            f"scenarios/order{file}.yaml", f"extends: order.yaml\ntask: Order kind {{{{ kind }}}}.\ncases: {cases}\n"
        )
    shop.server.reply = both(adds(RULE), orders_if_told)
    optimize(shop)
    held_out = {row["scenario"].partition("@")[0] for row in shop.rows("shop-optimize")}
    seen = {f"order{kind // 10}" for kind in kinds_in(filter(is_writer, shop.server.requests))}
    assert len(held_out) == 7
    assert seen
    assert seen.isdisjoint(held_out)


def test_table_of_related_cases_is_refused_with_the_fix(empty):
    mine = project(empty, {"prompt.txt": "Label this: {{ message }}", "cases.csv": CASES})
    mine.patch("scenarios/cases.yaml", independent=False)
    assert 'set "independent: true"' in optimize(mine, experiment="prompts").err


def test_prompt_that_a_function_builds_is_rewritten_as_it_is_sent(empty):
    code = "def build(context):\n    return f\"Label this text: {context['vars']['message']} Give just one word.\"\n"
    mine = project(empty, {"prompt.txt": "{{ message }}", "cases.csv": CASES, "build.py": code})
    [variants] = mine.root.glob("prompt_variants/*/variants.yaml")
    variants.write_text("reads_from: [..]\nprompt: {file: ../../../build.py:build}\nreply: {format: text}\n")
    mine.patch("harness.yaml", experiments={"prompts": {"vary": []}})
    mine.server.reply = both(adds(HINT), labels_if_told)
    found = optimize(mine, "--json", experiment="prompts").json
    assert mine.read(found["prompt"]).startswith("Label this text: {{ value_1 }} Give just one word.\n")
    assert json.dumps(HINT)[1:-1] in mine.read("reports/prompts-optimize/traces.jsonl")


@pytest.fixture
def app_with(kinds):
    def with_code(code):
        kinds.write("app.py", CLIENT + code)
        kinds.write(VARIANTS, 'agent: {command: [python, app.py, "{{ task }}"]}\n')
        kinds.write(SCENARIO, "task: Order one pizza, kind 0.\nanswer: finish is like('Ordered')\n")
        kinds.model(temperature=0)
        kinds.experiment(models=["default"])
        kinds.server.reply = both(adds(RULE), lambda request: "Ordered." if RULE in str(request) else "No.")
        return kinds

    return with_code


@pytest.mark.slow
def test_system_prompt_of_an_app_is_rewritten_and_keeps_what_the_app_fills_in(app_with):
    shop = app_with("""
import datetime
print(talk(f"You run a shop. Today is {datetime.date.today()} and the customer wants: {sys.argv[1]}", "Go.", tools=()))
""")
    found = optimize(shop, "--json").json
    template = "You run a shop. Today is {{ value_1 }} and the customer wants: {{ value_2 }}"
    assert shop.read(found["prompt"]) == f"{template}\n{RULE}\n"
    last = next(each for each in agent_requests(shop) if RULE in str(each))["messages"][0]["content"]
    assert re.fullmatch(rf"You run a shop\. Today is [\d-]+ and .*: Order one pizza, kind \d+\.\n{RULE}", last)


@pytest.mark.slow
def test_apps_own_file_is_named_its_other_messages_stay_and_its_clock_does_not_spoil_a_resume(app_with):
    shop = app_with("""
history = [{"role": "system", "content": "It is calm."}]
print(talk(open("system.txt").read().format(name="Ada"), history=history, tools=()), time.time())
""")
    shop.write("system.txt", "You run a shop for {name}, and are kind.\n")
    with_braces = iter(['Reply {"a": 1}.'])
    shop.server.reply = both(lambda request: adds(RULE + next(with_braces, ""))(request), shop.server.reply)
    found = optimize(shop, "--json").json
    assert found["rejected"] == {"template_code": 1}
    assert "copy it over system.txt" in str(found["steps"])
    assert shop.read(found["prompt"]) == f"You run a shop for {{name}}, and are kind.\n{RULE}\n"
    sent = [[each["content"] for each in request["messages"][:2]] for request in agent_requests(shop)]
    assert [f"You run a shop for Ada, and are kind.\n{RULE}\n", "It is calm."] in sent
    assert optimize(shop, "--json").json["live_calls"] == 0


def test_report_shows_the_verdict_and_the_diff_as_text_also_when_it_is_rebuilt(kinds, visit):  # noqa: F811
    kinds.server.reply = both(adds(f"{RULE} <b>Now</b>"), orders_if_told)
    optimize(kinds)
    assert kinds.cli("report", "shop-optimize").status == 0
    page = visit(kinds.root / "reports/shop-optimize/report.html")
    expect(page.locator("h1")).to_contain_text("A better prompt was confirmed: success 100% against 0%")
    expect(page.locator("#edits .added")).to_have_text(f"+{RULE} <b>Now</b>")
