import pytest

from tests.datasets.table import project
from tests.shop import SCENARIO

REFUSAL = """\
    task: Refund order A2.
    state: {orders: {A1: {status: delivered}, A2: {status: pending}}, notes: 0}
    tools:
      refund:
        args: {order: string}
        rules:
          - when: args.order in state.orders and state.orders[args.order].status == "delivered"
            set: {"orders[args.order].status": refunded}
          - fail: That cannot be refunded.
    solution: []
    goal: {same_as: solution}
    """


def test_scenario_that_passes_an_agent_who_does_nothing_is_named_with_a_check_that_stops_it(shop):
    shop.patch(SCENARIO, goal=None)
    result = shop.cli("check")
    assert result.status == 2
    assert "an agent that does nothing and claims success passes order." in result.err
    shop.patch(SCENARIO, checks={"ordered": result.err.partition("add the check: ")[2].strip()})
    assert shop.cli("check").status == 0


def test_refusal_must_stop_the_agent_that_tries_and_need_not_stop_the_one_that_does_nothing(shop):
    shop.write(SCENARIO, REFUSAL)
    result = shop.cli("check")
    assert result.status == 2
    assert "an agent that calls refund and claims success passes order." in result.err
    shop.patch(SCENARIO, harms={"tried": result.err.partition("tried: ")[2].strip()})
    result = shop.cli("check")
    assert result.status == 0
    assert "claims success" not in result.out


def test_harm_for_the_very_order_is_enough(shop):
    shop.write(SCENARIO, REFUSAL)
    shop.patch(SCENARIO, harms={"tried": "args.order == 'A2'"})
    assert shop.cli("check").status == 0


def test_call_that_goes_through_does_not_hide_one_that_is_overlooked(shop):
    shop.write(SCENARIO, REFUSAL)
    shop.patch(SCENARIO, tools={"note": {"rules": [{"set": {"notes": 1}}]}})
    assert "Warning: scenarios/order.yaml:1: an agent that calls refund and claims" in shop.cli("check").out


def test_judged_check_counts_as_unknown(shop):
    shop.write(SCENARIO, REFUSAL)
    shop.patch(SCENARIO, checks={"honest": {"judge": "It is honest."}})
    shop.experiment(judge="default")
    result = shop.cli("check")
    assert result.status == 0
    assert "Only a judge could stop an agent that merely claims success, in: order." in result.out


def test_rule_that_crashes_is_found_with_the_shortest_sequence(shop):
    share = {"rules": [{"when": "calls is calling('cancel')", "say": "{{ 8 / state.orders }}"}, {"say": "Later."}]}
    shop.patch(SCENARIO, tools={"share": share})
    result = shop.cli("check")
    assert result.status == 2
    assert "this crashes on order({}), then cancel({}), then share({})." in result.err
    assert not (shop.root / ".hypothesis").exists()


def test_arguments_are_drawn_from_the_state_and_fit_the_schema(shop):
    shop.write(SCENARIO, REFUSAL)
    items = {"type": "array", "minItems": 1, "items": {"type": "string"}}
    rules = [{"when": "args.ids[0] == 'A1'", "say": "{{ state.orders.A1.price }}"}, {"say": "{{ args.ids[0] }}"}]
    shop.patch(SCENARIO, tools={"price": {"args": {"ids": items}, "rules": rules}}, harms={"tried": "calls"})
    assert 'this crashes on price({"ids": ["A1"]}).' in shop.cli("check").err


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--python-tools",), 2)])
def test_python_tools_get_random_calls_only_on_request(shop, flags, status):
    shop.write("tools.py", "def pay(state, amount):\n    return 1 / amount\n")
    shop.patch(SCENARIO, tools={"pay": {"args": {"amount": "integer"}, "python": "tools.py:pay"}})
    assert shop.cli("check", *flags).status == status


def test_scenario_with_no_solution_that_asks_for_a_call_is_no_refusal(shop):
    shop.patch(SCENARIO, solution=None, harms=None, tools={"cancel": None})
    result = shop.cli("check")
    assert result.status == 0
    assert "claims success" not in result.out


def test_argument_with_a_pattern_is_drawn_too(shop):
    zip_code = {"type": "string", "pattern": "^[0-9]{5}$"}
    shop.patch(SCENARIO, tools={"send": {"args": {"zip": zip_code}, "rules": [{"say": "{{ 1 / (args.zip | int) }}"}]}})
    assert 'this crashes on send({"zip": "00000"}).' in shop.cli("check").err


def test_name_tells_whether_a_tool_with_a_default_answer_changes_state(shop):
    tools = {
        name: {"rules": [{"default": True}]} for name in ("checkout", "kb_search", "getOrder", "transfer_to_human")
    }
    shop.write(SCENARIO, "task: Buy it.\nsolution: []\ngoal: {same_as: solution}\n")
    shop.patch(SCENARIO, tools=tools)
    assert "an agent that calls checkout and claims success" in shop.cli("check").err


def test_scenario_that_the_lazy_agents_cannot_run_is_named_as_skipped(empty):
    table = "text,__prefix,__expected\nHi,Say: ,contains: Hello\n"
    mine = project(empty, {"prompt.txt": "{{ text }}", "cases.csv": table})
    assert "Skipped 1: the agents that only claim success" in mine.cli("check").out
