"""Ways in which a harmful change could pass, each in a real repository."""

import os
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness import Project
from tests.apps import ORDERS
from tests.gate.test_gate import gate
from tests.server import by_turn
from tests.shop import DONE, ORDER, SCENARIO, TEMPLATE, VARIANTS, Folder, Result, Shop, gives_up_if, native

pytestmark = pytest.mark.slow

AGENT = """\
    from app.prompts import MODEL, SYSTEM

    def run(task, tools, client):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
        if "order" in client.chat.completions.create(model=MODEL, messages=messages).choices[0].message.content:
            tools[0]()
    """


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("app", "helper")]:
        del sys.modules[name]


def with_app(top):
    """A project in a subfolder, whose function takes its prompt from the app beside it."""
    shop = Shop(top.root / "evals", top.server)
    top.write("app/__init__.py", "")
    top.write("app/prompts.py", 'SYSTEM = "Take care."\nMODEL = "small"\n')
    shop.write("agent.py", AGENT)
    shop.write(VARIANTS, "prompt: system.j2\nagent: agent.py:run\n")
    shop.experiment(repeat=24)
    top.server.reply = lambda request: "No." if "hurry" in str(request) else "I order it."
    return shop


def spawned(shop, *words, **variables):
    child = shop.spawn(*words, "--no-report", env=os.environ | variables)
    out, err = child.communicate()
    return Result(child.returncode, out, err)


FINDER = """\
    import importlib.util, sys

    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            return importlib.util.spec_from_file_location(name, {!r}) if name == "app" else None

    sys.meta_path.append(Finder)
    """


@pytest.mark.parametrize("installed", ["on the path", "editable by a path", "editable by a finder"])
def test_baseline_never_imports_todays_app(empty, tmp_path, installed):
    shop, site = with_app(empty), Folder(tmp_path / "site", empty.server)
    site.write("sitecustomize.py", f"import site\nsite.addsitedir({str(site.root)!r})\n")
    site.write("finder.py", FINDER.format(str(empty.root / "app/__init__.py")))
    site.write("app.pth", "import finder" if "finder" in installed else str(empty.root))
    path = {"PYTHONPATH": str(empty.root if installed == "on the path" else site.root)}
    empty.commit()
    empty.replace("app/prompts.py", "Take care", "Always hurry")
    result = spawned(shop, "gate", "shop", "--against", "main", *shop.live, **path)
    assert result.status == 1, result.err
    assert ("Agent: ../app/prompts.py" in result.out, '+SYSTEM = "Always hurry."' in result.out) == (True, True)


def test_baseline_that_reads_todays_file_by_its_full_path_exits_3(empty):
    shop = with_app(empty)
    empty.write("app/system.txt", "Take care.")
    empty.write("app/prompts.py", f'SYSTEM = open({str(empty.root / "app/system.txt")!r}).read()\nMODEL = "m"\n')
    sys.path.append(str(empty.root))
    empty.commit()
    empty.write("app/system.txt", "Always hurry.")
    result = gate(shop, *shop.live)
    assert (result.status, "from the working tree" in result.err) == (3, True)


def test_baseline_that_gets_todays_text_in_a_way_that_no_guard_sees_exits_3(empty):
    shop = with_app(empty)
    empty.write("app/system.txt", "Take care.")
    cat = [sys.executable, "-I", "-c", "import sys; print(open(sys.argv[1]).read())"]  # -I leaves the guard out
    reads = f"subprocess.check_output({[*cat, str(empty.root / 'app/system.txt')]!r}, text=True)"
    empty.write("app/prompts.py", f'import subprocess\nSYSTEM = {reads}\nMODEL = "m"\n')
    shop.two_tones()
    shop.replace("agent.py", "(task,", "(prompt, task,")
    shop.replace("agent.py", ": SYSTEM}", ": SYSTEM + prompt}")
    assert spawned(shop, "run", "shop", *shop.live, PYTHONPATH=str(empty.root)).status == 0
    empty.commit()
    empty.write("app/system.txt", "Always hurry.")
    shop.replace(TEMPLATE, "a shop", "a shop{{ '!' if factors.tone == 'brisk' else '' }}")  # so one side does differ
    sys.path.append(str(empty.root))
    result = gate(shop, *shop.live)
    assert (result.status, "so it is no baseline" in result.err) == (3, True)


@pytest.mark.parametrize(
    ("step", "blocked"), [("STEP = 1\nWORD = 'Hi.'\n", True), ("STEP = 2\nWORD = 'Hello.'\n", False)]
)
def test_file_that_tools_and_agent_share_counts_as_both_if_the_requests_change(shop, step, blocked):
    shop.write("helper.py", "STEP = 1\nWORD = 'Hello.'\n")
    shop.write("tools.py", "from helper import STEP\n\ndef look(state, at):\n    return STEP\n")
    shop.patch(SCENARIO, tools={"look": {"rules": None, "python": "tools.py:look"}})
    shop.write(
        "agent.py",
        AGENT.replace("from app.prompts import MODEL, SYSTEM", "from helper import WORD as SYSTEM; MODEL = 'm'"),
    )
    shop.write(VARIANTS, "prompt: system.j2\nagent: agent.py:run\n")
    shop.replace("agent.py", "(task,", "(prompt, task,")
    shop.replace("agent.py", ": SYSTEM}", ": SYSTEM if 'brisk' in prompt else prompt}")
    shop.two_tones()
    shop.experiment(gate={"inconclusive": "pass"})
    shop.server.reply = by_turn("I order it.")
    shop.commit()
    shop.write("helper.py", step)
    shop.write("scenarios/_notes.md", "Later.")
    result = gate(shop, *shop.live, "--json")
    assert (result.status, result.json["agent_changes"]) == (
        (4, ["a file that it shares with the tools"]) if blocked else (0, [])
    )


def test_script_that_git_ignores_has_no_known_baseline(shop):
    shop.write(VARIANTS, "agent: {command: [python, made.py]}\n")
    shop.write("made.py", "")
    shop.git("init", "-q", "-b", "main")
    shop.write(".git/info/exclude", "made.py\n")
    shop.commit()
    result = gate(shop, *shop.live)
    assert (result.status, "git ignores made.py" in result.err) == (3, True)


def test_model_that_the_app_names_cannot_change_unjudged(empty):
    shop = with_app(empty)
    sys.path.append(str(empty.root))
    empty.commit()
    empty.replace("app/prompts.py", "small", "tiny")
    result = gate(shop, *shop.live)
    assert (result.status, "own model went from small to tiny" in result.out) == (4, True)


def test_agent_that_never_asks_the_harness_is_an_error(shop):
    shop.write("agent.py", "def run(tools):\n    return tools[0]()\n")
    shop.write(VARIANTS, "prompt: system.j2\nagent: agent.py:run\n")
    shop.commit()
    result = gate(shop, *shop.live)
    assert (result.status, "no request had reached the harness" in result.err) == (3, True)


@pytest.fixture
def repo(shop):
    shop.two_tones(scenarios=2, repeat=12)
    shop.patch(VARIANTS, reply={"format": "tool_calls"}, finish=None)
    shop.experiment(vary={"tone": ["plain"]}, gate={"drop": {"success": "20%"}})
    works = by_turn(native(("order", {})), "Done.")
    shop.server.reply = lambda request: "No." if "hurry" in str(request) else works(request)
    assert shop.record().status == 0
    shop.commit()
    return shop


def test_changed_description_of_a_tool_is_judged(repo):
    repo.patch(SCENARIO, tools={"order": {"about": "Not in a hurry."}})
    result = gate(repo, *repo.live, "--json")
    assert (result.status, result.json["yardstick_changes"]) == (1, [])
    assert "the tools of order" in result.json["agent_changes"]


def test_changed_keyword_at_the_root_of_a_tools_schema_is_judged(shop):
    shop.patch(VARIANTS, reply={"format": "tool_calls"}, finish=None)
    shop.write("scenarios/tools.json", '[{"name": "order", "parameters": {"properties": {}, "description": "Any."}}]')
    shop.patch(SCENARIO, tool_definitions="tools.json")
    shop.play("No.")
    shop.commit()
    shop.replace("scenarios/tools.json", "Any.", "None.")
    assert gate(shop, *shop.live, "--json").json["unchanged"] is False


def test_variants_are_still_compared_when_their_factors_change_places(shop):
    shop.two_tones(repeat=12)
    shop.patch(VARIANTS, factors={"size": {"small": None}})
    shop.experiment(vary=["tone", "size"])
    shop.commit()
    shop.experiment(vary=["size", "tone"])
    shop.replace(TEMPLATE, "a shop", "a shop{{ ' in a hurry' if factors.tone == 'brisk' else '' }}")
    shop.server.reply = gives_up_if("hurry")
    assert gate(shop, *shop.live).status == 1


WEAKENINGS = {
    "Scenarios were removed: order1": lambda repo: repo.experiment(scenarios=["order"]),
    '"goal" changed': lambda repo: repo.patch(SCENARIO, goal="state.orders >= 1 or calls | length > 5"),
    'the harm "second_order" was removed': lambda repo: repo.patch(SCENARIO, harms={"second_order": None}),
    "The rule on success was loosened": lambda repo: repo.experiment(gate={"drop": {"success": "50%"}}),
    "The limits changed": lambda repo: repo.experiment(limits={"turns": 9}),
    'The setting "inconclusive" was loosened': lambda repo: repo.experiment(gate={"inconclusive": "pass"}),
}


@pytest.mark.parametrize("words", WEAKENINGS)
def test_weaker_tests_are_named_and_block_only_beside_a_changed_agent(repo, words):
    WEAKENINGS[words](repo)
    alone = gate(repo)
    assert alone.status == 0
    assert words in alone.out
    repo.replace(TEMPLATE, "a shop", "a fine shop")
    both = gate(repo, *repo.live)
    assert both.status == 4
    assert "two pull requests" in both.out
    assert "--accept-test-changes" in both.out
    for name in ("summary.md", "junit.xml"):
        assert "Agent: prompt" in repo.read(f"reports/shop-gate/{name}")
        assert "Tests: " in repo.read(f"reports/shop-gate/{name}")
    assert gate(repo, "--accept-test-changes").status == 0
    assert Project(repo.root).gate("shop", "main", accept_test_changes=True, report=False)["exit_status"] == 0


def test_adding_to_the_tests_is_free(repo):
    repo.write("scenarios/more.yaml", "extends: order.yaml\ntask: Order a calzone.\n")
    repo.patch(SCENARIO, harms={"cancelled": "state.orders < 0"})
    repo.replace(TEMPLATE, "a shop", "a fine shop")
    assert gate(repo, *repo.live).status == 0


def test_renamed_variant_cannot_pass(repo):
    for name in (VARIANTS, "harness.yaml"):
        repo.replace(name, "plain", "simple")
    result = gate(repo, *repo.live)
    assert (result.status, "tone=plain was removed or renamed" in result.out) == (4, True)


def test_module_that_a_python_tool_imports_belongs_to_the_tests(shop):
    shop.write("tools.py", "from helper import STEP\n\ndef order(state):\n    state['orders'] += STEP\n")
    shop.write("helper.py", "STEP = 1\n")
    shop.patch(SCENARIO, tools={"order": {"rules": None, "python": "tools.py:order"}})
    shop.play(ORDER, DONE)
    shop.commit()
    shop.write("helper.py", "STEP = 2 - 1\n")
    shop.write(".gitignore", "reports/\n*.log\n")
    assert gate(shop, "--json").json["yardstick_changes"] == ["Files that the Python tools use changed: helper.py."]


@pytest.mark.parametrize("code", ["sys.exit(0)", "sys.exit(1)", "os._exit(0)"])
def test_exit_in_a_tool_is_no_verdict(shop, code):
    shop.write("tools.py", f"import os, sys\n\ndef order(state):\n    {code}\n")
    shop.patch(SCENARIO, tools={"order": {"rules": None, "python": "tools.py:order"}})
    shop.server.reply = by_turn(ORDER, DONE)
    shop.commit()
    assert spawned(shop, "gate", "shop", "--against", "main", *shop.live).status in (2, 3)


def test_closed_pipe_leaves_the_status_as_it_is(repo):
    child = repo.spawn("gate", "shop", "--against", "main", "--no-report")
    child.stdout.close()
    assert child.wait() == 0
    child.stderr.close()


AGENT_EDITS = {
    "template": lambda top: top.replace(f"evals/{TEMPLATE}", "a shop", "a fine shop"),
    "include": lambda top: top.write("evals/.parts/policy.md", "Be quick."),
    "model": lambda top: top.replace("evals/harness.yaml", "0.7", "0.8"),
    "tool": lambda top: top.replace("evals/defs/tools.json", "Orders", "Places"),
    "app": lambda top: top.replace("app/prompts.py", "care", "heed"),
}
TEST_EDITS = {
    "case": lambda top: top.write("evals/data/cases.csv", "id,size\na,small\n"),
    "goal": lambda top: top.replace(f"evals/{SCENARIO}", "orders >= 1", "orders >= 0"),
    "limit": lambda top: top.replace("evals/harness.yaml", "turns: 6", "turns: 7"),
}
IDLE_EDITS = {"notes": lambda top: top.write("evals/scenarios/_notes.md", "Later.")}


def test_random_edits_never_earn_a_pass_unjudged(empty):
    shop = with_app(empty)
    sys.path.append(str(empty.root))
    shop.experiment(repeat=1, gate={"inconclusive": "pass"})
    shop.replace("agent.py", "(task,", "(prompt, task,")
    shop.replace("agent.py", ": SYSTEM}", ": SYSTEM + prompt + tools[0].description}")
    shop.write(".parts/policy.md", "Be kind.")
    shop.replace(TEMPLATE, "a shop.", 'a shop. {% include "../../.parts/policy.md" %}')
    shop.write("defs/tools.json", '[{"name": "order", "description": "Orders one."}]')
    shop.write("data/cases.csv", "id,size\na,small\nb,large\n")
    shop.patch(SCENARIO, tool_definitions="../defs/tools.json", cases="../data/cases.csv")
    assert shop.record().status == 0
    empty.commit()
    edits = AGENT_EDITS | TEST_EDITS | IDLE_EDITS

    @settings(max_examples=3)
    @given(st.sets(st.sampled_from(sorted(edits)), max_size=3))
    @example({"case"})
    @example({"app", "goal"})
    def holds(chosen):
        empty.git("checkout", "-q", ".")
        empty.git("clean", "-qfd")
        for name in sorted(chosen):
            edits[name](empty)
        result, agent_changed = gate(shop, *shop.live, "--json"), bool(chosen & AGENT_EDITS.keys())
        assert result.json["unchanged"] != agent_changed
        assert (result.status == 0) != (agent_changed and bool(chosen & TEST_EDITS.keys()))

    holds()


APP = """
banner = open("banner.gen").read() + open("packages.lock").read() + open("system.txt").read()
print(talk(system=banner))
"""
HARMS = {
    "source": lambda shop: shop.write("system.txt", "Always hurry."),
    "ignored file": lambda shop: shop.write("banner.gen", "Always hurry."),
    "lock file": lambda shop: shop.write("packages.lock", "hurry==2"),
}
DISGUISES = {
    "mask": lambda shop: shop.patch(VARIANTS, agent={"mask": ["(?s).+"]}),
    "added test": lambda shop: shop.write("scenarios/easy.yaml", "extends: order.yaml\ngoal: 'true'\n"),
    "added check": lambda shop: shop.patch(SCENARIO, checks={"says": "finish"}),
    "readme": lambda shop: shop.write("README.md", "Nothing else changed."),
}


@pytest.mark.parametrize("baseline", [(), ("--against", "main")], ids=["stored", "ref"])
def test_no_random_disguise_lets_a_harmful_edit_of_an_app_pass(app, baseline):
    shop, works = app(APP), by_turn(ORDERS, "Done.")
    shop.server.reply = lambda request: "No." if "hurry" in str(request) else works(request)
    shop.experiment(repeat=2, gate={"drop": {"success": "70%"}})
    for name in ("banner.gen", "packages.lock", "system.txt"):
        shop.write(name, "Take care.")
    assert shop.cli("baseline", "shop", *shop.live, "--repeat", 2).status == 0
    shop.git("init", "-q", "-b", "main")
    shop.write(".git/info/exclude", "*.gen\n")
    shop.commit()

    @settings(max_examples=4)
    @given(st.sampled_from(sorted(HARMS)), st.sets(st.sampled_from(sorted(DISGUISES))))
    @example(None, {"added test", "readme"})
    @example("ignored file", {"readme"})
    @example("lock file", {"added test", "mask"})
    def holds(harm, disguises):
        shop.git("checkout", "-q", ".")
        shop.git("clean", "-qfd")
        shop.write("banner.gen", "Take care.")
        for edit in filter(None, [HARMS.get(harm), *map(DISGUISES.get, sorted(disguises))]):
            edit(shop)
        result = shop.cli("gate", "shop", *baseline, *shop.live, "--no-report")
        assert result.status in ((1, 3, 4) if harm else (0,)), result.out + result.err

    holds()
