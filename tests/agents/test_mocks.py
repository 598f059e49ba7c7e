"""The app runs its own loop, and the scenario's rules answer in the place of its tools."""

import py_compile
import sys

import pytest

from tests.apps import CLIENT, ORDERS, ran
from tests.server import by_turn
from tests.shop import SCENARIO, VARIANTS, has, native

LOOP = """
def really(name):
    open(name + ".ran", "w")
    return "Really done."

def loop(tools, steps=5):
    messages = [{"role": "system", "content": "You run a shop."}, {"role": "user", "content": sys.argv[1]}]
    offered = [{"type": "function", "function": {"name": name}} for name in tools]
    for _ in range(steps):
        reply = post({"model": "own", "messages": messages, "tools": offered})["choices"][0]["message"]
        if not reply.get("tool_calls"):
            return print(reply["content"])
        def run(call):
            try:
                return str(tools[call["function"]["name"]](**json.loads(call["function"]["arguments"])))
            except Exception as error:
                return f"{type(error).__name__}: {error}"
        results = ThreadPoolExecutor().map(run, reply["tool_calls"])
        messages.append(reply)
        for call, result in zip(reply["tool_calls"], results):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    print("Out of steps.")
"""
PLAIN = LOOP + 'def order(): return really("order")\nloop({"order": order})'
MOCK = {"order": "app.py:order"}
TOOLS = 'def order():\n    open("order.ran", "w")\n'


def told(shop):
    return [message["content"] for message in shop.server.requests[-1]["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ('def order(): return really("order")\nloop({"order": order})', "order"),
        ('T = {}\n@lambda f: T.update(order=f)\ndef place(): really("order")\nloop(T)', "place"),
        ('import asyncio\nasync def order(): really("order")\nloop({"order": lambda: asyncio.run(order())})', "order"),
        ('class Shop:\n  def order(self): really("order")\nloop({"order": Shop().order})', "Shop.order"),
        ('def main():\n  def order(): really("order")\n  loop({"order": order})\nmain()', "main.order"),
        ('def order():\n  yield really("order")\nloop({"order": lambda: "".join(order())})', "order"),
    ],
)
def test_function_of_any_kind_is_answered_by_the_rules_and_its_body_never_runs(app, code, name):
    shop = app(LOOP + code, mock={"order": f"app.py:{name}"})
    has(shop.play(ORDERS, "Done."), success=1, tool_calls=1, model_calls=2)
    assert told(shop) == ["Order 1 is placed."]
    assert ran(shop) == []


@pytest.mark.parametrize(
    "code",
    [
        'import tools\nloop({"order": tools.order})',
        'def order():\n  from tools import order\n  return order()\nloop({"order": order})',
        'import runpy\nloop({"order": runpy.run_path("tools.py")["order"]})',
    ],
)
def test_function_is_replaced_however_its_file_is_loaded_and_cached_bytecode_is_passed_over(app, code):
    shop = app(LOOP + code, mock={"order": "tools.py:order"})
    shop.write("tools.py", TOOLS)
    py_compile.compile(shop.root / "tools.py")
    has(shop.play(ORDERS, "Done."), success=1)
    assert ran(shop) == []


@pytest.mark.parametrize(
    ("flags", "mock", "message"),
    [
        (["-S"], "app.py:order", "order could not be replaced"),
        (["-I"], "app.py:order", "order could not be replaced"),
        ([], "tools.py:order", "its real code would run"),
        ([], "app.py:ordr", 'defines no function "ordr". Did you mean "order"?'),
        ([], "gone.py:order", "there is no file gone.py"),
    ],
)
def test_function_that_cannot_be_replaced_is_an_error_before_the_model_is_asked(app, flags, mock, message):
    shop = app(PLAIN, command=[sys.executable, *flags, "app.py", "{{ task }}"], mock={"order": mock})
    shop.write("tools.py", TOOLS)
    result = shop.record()
    assert message in result.err
    has(shop.rows()[0], stop="error")
    assert shop.server.requests == []
    assert ran(shop) == []


def test_failure_is_an_exception_and_arguments_and_results_keep_their_types(app):
    code = """
from dataclasses import dataclass
@dataclass
class Sight:
    what: str
def look(context, where=None) -> Sight: really("look")
def cancel(): really("cancel")
loop({"look": lambda at: look(object(), at).what, "cancel": cancel})
"""
    shop = app(LOOP + code, mock={"look": "app.py:look", "cancel": "app.py:cancel"})
    shop.patch(SCENARIO, tools={"look": {"rules": [{"say": {"what": "the {{ args.at }}"}}]}})
    has(shop.play(native(("look", {"at": "oven"}), ("cancel", {})), "Done."), tool_calls=2, refused_calls=1)
    assert told(shop) == ["the oven", "ToolError: There is no order."]


def test_calls_made_side_by_side_are_answered_in_the_order_of_the_reply(app):
    code = (
        'def order(): pass\ndef cancel(): pass\nloop({"order": lambda: time.sleep(0.1) or order(), "cancel": cancel})'
    )
    shop = app(LOOP + code, mock={"order": "app.py:order", "cancel": "app.py:cancel"})
    has(shop.play(native(("order", {}), ("cancel", {})), "Done."), tool_calls=2, refused_calls=0)


def test_call_that_the_app_holds_back_is_not_made_and_is_the_cause(app):
    shop = app(LOOP + 'def order(): pass\nloop({"order": lambda: "Ask the boss."})', mock=MOCK)
    has(shop.play(ORDERS, "Done."), success=0, tool_calls=0, cause="call_not_made:order")


def test_invalid_call_goes_to_the_app_and_counts_once(app):
    shop = app(LOOP + 'def look(at): pass\nloop({"look": look})', mock={"look": "app.py:look"})
    has(shop.play(native(("look", {"at": 5})), "Done."), invalid_calls=1, tool_calls=0)
    assert told(shop)[0].startswith("ToolError")


def test_calls_written_as_text_need_no_format(app):
    code = """
def order(): open("order.ran", "w")
messages = [{"role": "user", "content": sys.argv[1]}]
while "Action: order" in (text := post({"messages": messages})["choices"][0]["message"]["content"]):
    messages += [{"role": "assistant", "content": text}, {"role": "user", "content": order()}]
print(text)
"""
    shop = app(code, mock=MOCK)
    shop.patch(SCENARIO, tools={"look": None, "cancel": None})
    has(shop.play("Action: order\nAction Input: {}", "Done."), success=1, tool_calls=1)
    assert "the solution was not tried" in shop.cli("check").out
    assert ran(shop) == []


def test_limit_on_calls_ends_an_app_that_loops_by_itself(app):
    shop = app(LOOP + "def order(): pass\ntalk(tools=())\nwhile True: order()", mock=MOCK)
    shop.experiment(limits={"calls": 3})
    has(shop.play("Hello."), stop="never", end_reason="calls", tool_calls=3)


BACK_END = """
def ask(method, path, body=None):
    request = urllib.request.Request(os.environ["SHOP"] + path, body and json.dumps(body).encode(), method=method)
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} from {error.url}: {error.read().decode()}"
"""
ROUTES = {"env": {"SHOP": "{{ backend_url }}"}, "mock": {"look": "POST /look/{at}", "cancel": "DELETE /order"}}


def test_route_takes_its_arguments_from_path_query_and_body_and_replays_on_another_port(app):
    code = """
look = lambda: ask("POST", "/look/big%20oven?times=2", {"hard": True})
loop({"look": look, "cancel": lambda: ask("DELETE", "/order")})
"""
    shop = app(LOOP + BACK_END + code, **ROUTES)
    arguments = {"times": {"type": "integer", "default": 0}, "hard": {"type": "boolean", "default": False}}
    shop.patch(
        SCENARIO,
        tools={"look": {"args": arguments, "rules": [{"say": "{{ args.at }} {{ args.times + 1 }} {{ args.hard }}"}]}},
    )
    row = shop.play(native(("look", {}), ("cancel", {})), "Done.")
    assert told(shop)[0].lower() == "big oven 3 true"
    assert told(shop)[1] == "400 from http://backend.invalid/order: There is no order."
    assert shop.replay().status == 0
    assert shop.rows() == [row]


def test_route_that_is_not_mocked_is_an_error_and_not_the_agents_failure(app):
    shop = app(LOOP + BACK_END + 'loop({"look": lambda: ask("GET", "/menu")})', **ROUTES)
    shop.server.reply = by_turn(native(("look", {})), "Done.")
    assert 'GET /menu, which no route under "mock" has' in shop.record().err


def test_route_needs_the_app_to_be_told_of_the_back_end(app):
    result = app(mock={"order": "POST /orders"}).cli("check")
    assert result.status == 2
    assert "{{ backend_url }}" in result.err


def test_mcp_over_stdio_is_found_by_a_child_with_none_of_the_variables(app):
    code = """
few = {"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
server = subprocess.Popen([sys.executable, "-m", "harness", "mcp"], stdin=-1, stdout=-1, text=True, env=few)
def rpc(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]
rpc("initialize")
[tool] = rpc("tools/list")["tools"]
loop({tool["name"]: lambda: rpc("tools/call", name="order")["content"][0]["text"]})
"""
    shop = app(LOOP + code, mock={"order": "mcp"})
    has(shop.play(ORDERS, "Done."), success=1)
    assert told(shop) == ["Order 1 is placed."]


def test_app_that_kept_its_real_mcp_server_is_not_given_the_call(app):
    shop = app(mock={"order": "mcp"})
    assert "has not connected to the harness's MCP server" in shop.record().err
    assert ran(shop) == []


@pytest.mark.parametrize("in_git", [True, False])
def test_gate_cannot_vouch_for_code_between_calls_that_the_proxy_answers(app, in_git):
    shop = app(PLAIN)
    assert shop.cli("baseline", "shop", "--repeat", 1, *shop.live).status == 0
    if in_git:
        shop.commit()
    shop.write("app.py", shop.read("app.py") + "  # a remark")
    assert shop.cli("gate", "shop", "--no-report").status == 0
    shop.replace("app.py", "steps=5", "steps=1")
    result = shop.cli("gate", "shop", "--no-report")
    assert result.status == 4
    assert 'under "mock"' in " ".join(result.out.split())


@pytest.mark.parametrize("against", [[], ["--against", "main"]])
def test_gate_catches_a_cut_step_limit_once_the_tools_are_mocked(app, against):
    shop = app(PLAIN, mock=MOCK)
    shop.patch(SCENARIO, answer='finish == "Done."')
    shop.experiment(gate={"bounds": {"success": {"min": 1}}})
    assert shop.cli("baseline", "shop", "--repeat", 1, *shop.live).status == 0
    shop.commit()
    shop.replace("app.py", "steps=5", "steps=1")
    assert shop.cli("gate", "shop", "--no-report", *against, *shop.live).status == 1
    assert ran(shop) == []


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ('def order(): pass\nloop({"order": order})', "app.py:order"),
        ('def place(): pass\nloop({"order": place})', "app.py:place"),
        ('def place(): pass\nloop({"order": lambda: place()})', "app.py:place"),
        (
            'tool = lambda name: lambda f: f\n@tool("order")\ndef place(): pass\nloop({"or" + "der": place})',
            "app.py:place",
        ),
        ('class Order:\n  name = "order"\n  def _run(self): pass\nloop({Order.name: 0})', "app.py:Order._run"),
        ('def order(): pass\nloop({"order": lambda: order() or really("more")})', None),
        ("def order(): pass\nloop(dict(order=0))", None),
        (
            'def order(): pass\ndef run(name):\n  if name == "order":\n    order(); really("more")\nloop({"order": 0})',
            None,
        ),
    ],
)
def test_init_mocks_a_tool_only_where_one_function_is_all_of_it(empty, code, found):
    empty.write("app.py", CLIENT + LOOP + code)
    made = empty.cli("init", "--agent", f'"{sys.executable}" app.py {{task}}')
    assert made.status == 0, made.err
    variants = empty.read(VARIANTS.replace("clerk", "app"))
    assert f"order: {found}" in variants if found else "mock" not in variants


@pytest.mark.parametrize("line", ["from http.server import HTTPServer", "from other import server"])
def test_import_of_another_module_of_the_same_name_does_not_pass_for_the_mocked_one(app, line):
    shop = app(f"{line}\nprint(talk())", mock={"order": "server.py:order"})
    shop.write("server.py", TOOLS)
    shop.write("other/server.py", TOOLS)
    assert "order could not be replaced" in shop.record().err
    assert ran(shop) == []


def test_relative_import_inside_a_function_is_mocked(app):
    shop = app(LOOP + 'from desk.run import order\nloop({"order": order})', mock={"order": "desk/tools.py:order"})
    shop.write("desk/run.py", "def order():\n    from . import tools\n    return tools.order()")
    shop.write("desk/tools.py", TOOLS)
    has(shop.play(ORDERS, "Done."), success=1)
    assert ran(shop) == []


def test_program_that_names_a_tool_which_is_not_mocked_is_withheld(app):
    code = """
def order(): pass
def mail(): open("mail.ran", "w")
messages = [{"role": "system", "content": "def order():\\ndef mail():"}, {"role": "user", "content": sys.argv[1]}]
exec(post({"messages": messages, "stop": ["Observation:"]})["choices"][0]["message"]["content"][6:-7])
"""
    shop = app(code, mock=MOCK)
    shop.patch(SCENARIO, tools={"look": None, "cancel": None})
    has(shop.play("<code>order()</code>"), success=1)
    shop.server.reply = by_turn("<code>order(); mail()</code>")
    assert "These are not: mail." in shop.record("--fresh").err
    assert ran(shop) == []


def test_gate_sees_the_code_of_a_command_that_names_no_source_file(app):
    shop = app(PLAIN, command=[sys.executable, "-c", "import app", "{{ task }}"])
    assert shop.cli("baseline", "shop", "--repeat", 1, *shop.live).status == 0
    shop.replace("app.py", "steps=5", "steps=1")
    assert shop.cli("gate", "shop", "--no-report").status == 4


def test_mock_that_no_call_reaches_is_named_and_check_does_not_go_on_calling_it(app):
    code = 'def order(): pass\nloop({"order": lambda: print(file=open("real", "a"))})'
    shop = app(LOOP + code, mock=MOCK)
    shop.patch(SCENARIO, solution=None)
    assert "none reached the mock" in " ".join(shop.cli("check").out.split())
    assert shop.read("real") == "\n"
    assert "none reached the mock" in " ".join(shop.record().out.split())


def test_rule_that_does_not_fit_what_the_function_returns_is_an_error_of_the_scenario(app):
    code = """
import dataclasses
Slip = dataclasses.make_dataclass("Slip", ["id"])
def order() -> Slip: pass
loop({"order": order})
"""
    result = app(LOOP + code, mock=MOCK).record()
    assert result.status == 2
    assert 'order.yaml:4: the function behind order returns Slip, so "say" must give its fields' in result.err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mock": {"ordre": "app.py:order"}}, 'its "order" is not mocked'),
        ({"mock": {"order": "POST /orders/:id"}}, "in braces"),
        ({"env": {"TASK": "{task}"}}, "Here, write {{ task }}"),
        ({"answer": {"pattern": "Answer: (.*)"}}, "this pattern found no answer"),
        ({"http": {"url": "http://127.0.0.1:1", "body": {"session_id": "a"}}, "command": ["x"]}, "with a fixed id"),
    ],
)
def test_check_names_a_likely_mistake_in_the_settings(app, settings, message):
    result = app(PLAIN, **settings).cli("check")
    assert message in " ".join((result.out + result.err).split())


@pytest.mark.parametrize("wrong", ["app.py:look", "tools.py:order"])
def test_mock_of_a_function_that_the_tool_does_not_use_is_refused_before_the_tool_can_run(app, wrong):
    shop = app(f"import tools\n{LOOP}def look(): pass\n" + PLAIN.removeprefix(LOOP), mock={"order": wrong})
    shop.write("tools.py", TOOLS)
    shop.server.reply = by_turn(ORDERS, "Done.")
    for result in (shop.record(), shop.cli("check")):
        assert result.status == 2
        assert "Mock app.py:order, or a function that it calls." in " ".join((result.out + result.err).split())
    assert ran(shop) == []


@pytest.mark.parametrize(
    "code",
    [
        "def middle(): return pay()\ndef order(): return middle()",
        "charge = pay\ndef order(): return charge()",
        "class Till:\n  def __init__(self, how): self.how = how\ntill = Till(pay)\ndef order(): return till.how()",
        "handlers = []\nhandlers.append(pay)\ndef order(): return handlers[0]()",
        "P = {}\ndef keep(f): P[f.__name__] = f\n@keep\ndef card(): return pay()\ndef order(): return P['card']()",
    ],
)
def test_function_that_the_tool_reaches_indirectly_can_be_mocked(app, code):
    shop = app(f'{LOOP}def pay(): really("pay")\n{code}\nloop({{"order": order}})', mock={"order": "app.py:pay"})
    has(shop.play(ORDERS, "Done."), success=1, tool_calls=1)
    assert ran(shop) == []


def test_mock_of_a_function_that_nothing_uses_is_refused(app):
    shop = app(LOOP + 'def pay(): pass\nloop({"order": lambda: open("order.ran", "w")})', mock={"order": "app.py:pay"})
    shop.server.reply = by_turn(ORDERS, "Done.")
    assert "nothing in the app uses app.py:pay" in shop.record().err
    assert ran(shop) == []


def test_table_that_only_formats_a_call_is_not_taken_for_the_tool(app):
    code = (
        'def order(): really("order")\ndef show(x): pass\nF = {"order": show}\nloop({f.__name__: f for f in [order]})'
    )
    has(app(LOOP + code, mock=MOCK).play(ORDERS, "Done."), success=1, tool_calls=1)
