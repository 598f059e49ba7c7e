import pytest
from playwright.sync_api import expect

from harness.stats import coverage
from tests.datasets.table import asked, project
from tests.report.conftest import browser, visit  # noqa: F401
from tests.server import by_turn, error
from tests.shop import DONE, ORDER, SCENARIO, TEMPLATE

FILLER = "It is a long day at this shop, and " * 3
POLICY = f"Be <b>kind</b>.\nAlways order.\n{FILLER}so on. Ask for the kind. {FILLER}Dr. Bo takes approx. 5 days.\n"


def needs(request):
    text = str(request)
    is_able = "Always order." in text and ("kind 1" not in text or "Ask for the kind." in text)
    return by_turn(ORDER, DONE)(request) if is_able else DONE


@pytest.fixture
def policy(shop):
    shop.write("prompt_variants/clerk/policy.md", POLICY)
    shop.replace(
        TEMPLATE, "shop.\n", 'shop.\n{% include "policy.md" %}\n\n{% for tool in tools %}\nA tool:\n{% endfor %}\n'
    )
    shop.write("scenarios/order1.yaml", "extends: order.yaml\ntask: Order one pizza, kind 1.\n")
    shop.server.reply = needs
    return shop


def test_search_gives_the_known_answer():
    search, episodes, outcomes = coverage.needed_parts(16, list("012345")), 0, None
    try:
        while True:
            outcomes = [3 in kept and (name != "2" or 11 in kept) for kept, name in search.send(outcomes)]
            episodes += len(outcomes)
    except StopIteration as end:
        found = end.value
    assert found.needed == {3: "0", 11: "2"}
    assert found.undecided == []
    assert episodes == 64


def test_needed_parts_are_named_with_their_file_line_and_scenario(policy):
    found = policy.cli("ablate", "shop", "--json", *policy.live).json
    assert [
        (each["file"], each["line"], each["text"], each["scenario"]) for each in found["parts"] if each["needed"]
    ] == [
        ("prompt_variants/clerk/policy.md", 2, "Always order.", "order"),
        ("prompt_variants/clerk/policy.md", 3, "Ask for the kind.", "order1"),
    ]
    assert len(found["parts"]) == 6
    assert all("Tools: order" in str(each) and str(each).count("A tool:") == 3 for each in policy.server.requests)
    assert policy.read("prompt_variants/clerk/policy.md") == POLICY
    assert policy.cassettes() == {}


def test_shorter_prompt_is_written_and_its_gate_command_passes(policy):
    policy.experiment(repeat=12)
    policy.commit()
    result = policy.cli("ablate", "shop", *policy.live)
    assert result.err.startswith("6 parts and 2 scenarios. To record:")
    assert policy.read("reports/shop-ablate/shorter/policy.md").split() == "Always order. Ask for the kind.".split()  # noqa: SIM905
    for name in ("policy.md", "system.j2"):
        policy.write(f"prompt_variants/clerk/{name}", policy.read(f"reports/shop-ablate/shorter/{name}"))
    [command] = [line.split() for line in result.out.splitlines() if line.startswith("  harness gate")]
    assert policy.cli(*command[1:]).status == 0


def test_cap_stops_it_and_it_goes_on_without_asking_again(policy):
    assert policy.cli("ablate", "shop", "--max-calls", 30, "-j", 1, *policy.live).status == 3
    assert len(policy.server.requests) == 30
    whole = policy.cli("ablate", "shop", "--json", *policy.live).json
    assert whole["live_calls"] == len(policy.server.requests) - 30
    replayed = policy.cli("ablate", "shop", "--json").json
    assert replayed == whole | {"live_calls": 0}


def test_error_of_the_endpoint_is_never_taken_for_a_need(policy):
    policy.server.reply = lambda request: needs(request) if "Be <b>" in str(request) else error(401, "Bad key")
    result = policy.cli("ablate", "shop", *policy.live)
    assert result.status == 3
    assert "needed" not in result.out


def test_scenario_that_the_whole_prompt_fails_is_not_used(policy):
    policy.write("scenarios/hard.yaml", "extends: order.yaml\ngoal: state.orders > 5\n")
    assert policy.cli("ablate", "shop", "--json", *policy.live).json["unreliable"] == ["hard"]
    policy.patch(SCENARIO, goal="state.orders > 5")
    assert "passes no scenario" in policy.cli("ablate", "shop", *policy.live).err


def test_prompt_that_is_one_user_message_keeps_its_case(empty):
    files = {"prompt.txt": "Be brief.\nSay spam or ham.\n{{ text }}", "cases.csv": "text,label\nWin,spam\nHi,ham\n"}
    mine = project(empty, files)
    mine.server.reply = lambda request: (
        "What?" if "Say" not in asked(request) else "spam" if "Win" in asked(request) else "ham"
    )
    parts = mine.cli("ablate", "prompts", "--json", *mine.live).json["parts"]
    assert [(each["file"], each["needed"]) for each in parts] == [("../prompt.txt", False), ("../prompt.txt", True)]


@pytest.mark.slow
def test_system_prompt_of_an_app_is_shortened_in_the_proxy(app):
    from tests.apps import ORDERS

    shop = app('print(talk(system="Be kind.\\nAlways " + "order."))')
    shop.server.reply = lambda request: by_turn(ORDERS, "Done.")(request) if "Always order." in str(request) else "No."
    parts = shop.cli("ablate", "shop", "--json", *shop.live).json["parts"]
    assert [(each["text"], each["file"], each["needed"]) for each in parts] == [
        ("Be kind.", "app.py", False),
        ("Always order.", None, True),
    ]
    assert shop.read("reports/shop-ablate/shorter/system_prompt.txt") == "Always order.\n"


@pytest.mark.needs("chromium")
def test_page_marks_each_line_and_keeps_it_text(policy, visit):  # noqa: F811
    policy.cli("ablate", "shop", *policy.live)
    page = visit(policy.root / "reports/shop-ablate/report.html")
    expect(page.locator(".needed pre")).to_have_text(["Always order.", "Ask for the kind."])
    expect(page.locator(".untested pre").nth(1)).to_have_text("Be <b>kind</b>.")
    expect(page.locator(".claim")).to_contain_text("2 of the prompt's 6 parts are needed")
    expect(page.locator(".command code")).to_contain_text(["harness baseline shop", "harness gate shop --record"])


def test_sentence_is_taken_out_however_short_its_line_is_for_a_scenario(shop):
    shop.write(
        TEMPLATE, "Always order. The customer said: {{ task }}\n{% if 'kind' in task %}\nAsk for the kind.\n{% endif %}"
    )
    shop.patch(SCENARIO, task=FILLER * 2)
    shop.write("scenarios/order1.yaml", "extends: order.yaml\ntask: Order kind 1.\n")
    shop.server.reply = lambda request: needs(request) if "kind 1" in str(request) else by_turn(ORDER, DONE)(request)
    parts = shop.cli("ablate", "shop", "--json", *shop.live).json["parts"]
    assert {each["text"]: each["scenario"] for each in parts} == {
        "Always order.": "order1",
        "Ask for the kind.": "order1",
    }


def test_shorter_prompt_lacks_every_copy_of_a_line_holds_no_secret_and_is_never_stale(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-" + "a1b2c3d4" * 5)
    shop.write(TEMPLATE, f"Be kind.\nAlways order.\nBe kind.\nThe key is {key}\n")
    shop.server.reply = needs
    assert "harness baseline shop --record" in shop.cli("ablate", "shop", *shop.live).out
    shorter = shop.read("reports/shop-ablate/shorter/system.j2")
    assert shorter.startswith("Always order.\nThe key is")
    assert key not in shorter
    shop.write(TEMPLATE, "Always order.\n")
    shop.cli("ablate", "shop", *shop.live)
    assert not (shop.root / "reports/shop-ablate/shorter").exists()
