import numpy as np
import pytest

from harness.stats.methods import Strata
from harness.stats.sequential import look, recheck
from tests.gate.test_gate import gate
from tests.server import by_turn
from tests.shop import DONE, LOOK, ORDER, SCENARIO, TEMPLATE, VARIANTS, done, gives_up_if

pytestmark = pytest.mark.slow


@pytest.fixture
def pinned(shop):
    shop.two_tones(scenarios=12, repeat=5)
    shop.experiment(vary={"tone": ["plain"]}, gate={"until_decided": True, "baseline_trials": 5})
    shop.server.reply = by_turn(ORDER, DONE)
    shop.record()
    shop.commit()
    shop.server.requests.clear()
    return shop


def edit_that_breaks(shop, scenarios):
    shop.replace(TEMPLATE, "a shop", "a fine shop")
    tasks = ["Order one pizza.", *(f"Order one pizza, kind {number}." for number in (1, 10, 11))][:scenarios]
    shop.server.reply = lambda request: (
        DONE if "fine" in str(request) and request["messages"][1]["content"] in tasks else by_turn(ORDER, DONE)(request)
    )


@pytest.mark.parametrize(
    ("broken", "status", "candidate", "baseline", "variance"),
    [(0, 0, 32, 60, 0.001944), (4, 1, 22, 60, 0.006928), (1, 1, 114, 108, None)],
)
def test_known_answers_live_and_in_replay_at_any_concurrency(pinned, broken, status, candidate, baseline, variance):
    edit_that_breaks(pinned, broken)
    live = gate(pinned, *pinned.live, "--json", "-j", 32)
    rows = pinned.rows("shop-gate")
    assert (live.status, len(rows), len(pinned.rows("shop-gate/baseline"))) == (status, candidate, baseline)
    assert (live.json["paid"]["episodes"], live.json["paid"]["calls"]) == (
        candidate + baseline - 60,
        len(pinned.server.requests),
    )
    [result] = [each for each in live.json["checks"] if each["rule"] == "drop"]
    assert "suite" not in result
    assert variance is None or result["variance"] == pytest.approx(variance, abs=1e-6)
    assert result["difference"] == pytest.approx(-broken / 12)
    said = [line for line in live.err.splitlines() if line.startswith("tone=plain: ")]
    assert said[0] == f"tone=plain: success {1 - broken / 12:.0%} in 12 episodes, against 100% in 60; going on."
    assert said[-1].endswith(f"{1 - broken / 12:.0%} in {candidate} episodes, against 100% in {baseline}; decided.")
    pinned.cli("prune", "--delete")
    assert (gate(pinned, "-j", 1).status, pinned.rows("shop-gate")) == (status, rows)


def test_unchanged_agent_passes_at_once_even_with_too_few_stored_trials(pinned):
    pinned.experiment(gate={"baseline_trials": 20})
    assert (gate(pinned).status, len(pinned.rows("shop-gate"))) == (0, 12)


def test_estimate_calls_no_model(pinned):
    edit_that_breaks(pinned, 0)
    assert (gate(pinned, "--estimate", "--json").json["episodes"], pinned.server.requests) == (36, [])


@pytest.mark.parametrize(("stored", "trials"), [(1, 20 + 20), (30, 15 + 30)])
def test_estimate_with_nothing_recorded_assumes_even_odds(shop, stored, trials):
    shop.two_tones(scenarios=12)
    shop.experiment(vary={"tone": ["plain"]}, gate={"until_decided": True, "baseline_trials": stored})
    shop.commit()
    edit_that_breaks(shop, 0)
    assert gate(shop, "--estimate", "--json").json["episodes"] == 12 * trials


def test_cap_exits_3_and_the_same_command_goes_on(pinned):
    edit_that_breaks(pinned, 0)
    assert gate(pinned, *pinned.live, "--max-calls", 30).status == 3
    assert (gate(pinned, *pinned.live).status, len(pinned.server.requests)) == (0, 64)


def test_rule_on_a_rate_that_should_be_low(pinned):
    edit_that_breaks(pinned, 0)
    pinned.experiment(gate={"drop": {"late": "10%"}})
    pinned.server.reply = by_turn(ORDER, LOOK, DONE)
    result = gate(pinned, *pinned.live, "--json")
    assert (result.status, "stopping late went from 0% to 100%" in result.json["headline"]) == (1, True)
    assert (result.json["checks"][1]["difference"], len(pinned.rows("shop-gate"))) == (1, 22)


def test_bound_keeps_the_size_fixed(pinned):
    edit_that_breaks(pinned, 0)
    pinned.experiment(gate={"bounds": {"harms": {"max": 0}}})
    assert ("had a fixed size" in gate(pinned, *pinned.live).out, len(pinned.rows("shop-gate"))) == (True, 60)


def trials_of(shop, run):
    """For each variant and scenario."""
    found = {}
    for row in shop.rows(run):
        found.setdefault((row["variant"], row["scenario"]), []).append(row["trial"])
    return found


def test_rule_on_a_check_is_gated_sequentially(pinned):
    pinned.patch(SCENARIO, checks={"kind": "finish is not like('rude')"})
    pinned.experiment(gate={"drop": {"check:kind": "30%"}})
    pinned.commit()
    pinned.replace(TEMPLATE, "a shop", "a fine shop")
    pinned.server.reply = by_turn(ORDER, done("Rude."))
    found = gate(pinned, *pinned.live, "--json").json
    [result] = [each for each in found["checks"] if each["metric"] == "check:kind"]
    assert (result["verdict"], result["difference"], found["notes"]) == ("regressed", -1, [])


def test_check_that_one_scenario_has_is_not_diluted_by_the_others(pinned):
    pinned.patch("scenarios/order1.yaml", checks={"kind": "finish is not like('rude')"})
    pinned.experiment(gate={"drop": {"check:kind": "30%"}}, repeat=6)
    pinned.commit()
    pinned.replace(TEMPLATE, "a shop", "a fine shop")
    pinned.server.reply = lambda request: by_turn(ORDER, done("Rude.") if "fine" in str(request) else DONE)(request)
    result = gate(pinned, *pinned.live)
    assert (result.status, 'a fixed size, since the rule on "check:kind" needs it' in result.out) == (1, True)


@pytest.mark.parametrize(
    ("metric", "scenario", "is_sequential"),
    [
        ("harm:second_order", {}, True),
        ("check:kind", {}, True),
        ("goal_met", {}, True),
        ("goal_met", {"goal": None}, False),
        ("user_quit", {}, False),
        ("tool_calls", {}, False),
        ("refused_calls", {"measures": {"refused_calls": {"value": "1", "better": "higher"}}}, False),
    ],
)
def test_only_a_rate_that_every_episode_has_can_be_gated_sequentially(shop, metric, scenario, is_sequential):
    shop.patch(SCENARIO, checks={"kind": "finish"})
    shop.write("scenarios/other.yaml", "extends: order.yaml\n")
    shop.patch("scenarios/other.yaml", **scenario)
    shop.experiment(gate={"drop": {metric: 0.5}})
    shop.server.reply = by_turn(ORDER, DONE)
    shop.commit()
    result = gate(shop, *shop.live, "--until-decided")
    assert (result.status, "fixed size" not in result.out) == (0, is_sequential)


def test_gate_goes_on_until_every_rule_is_decided(pinned):
    edit_that_breaks(pinned, 0)
    pinned.experiment(gate={"drop": {"late": "90%"}})
    assert (gate(pinned, *pinned.live).status, len(pinned.rows("shop-gate"))) == (0, 32)


def test_variants_with_other_scenarios_or_no_past_each_keep_all_their_trials(shop):
    shop.two_tones(scenarios=3)
    shop.experiment(
        only={"tone": ["order"]}, gate={"until_decided": True, "baseline_trials": 3, "drop": {"success": 0.4}}
    )
    shop.commit()
    shop.replace(TEMPLATE, "a shop", "a fine shop")
    shop.replace(VARIANTS, "plain: null", "plain: null\n    curt: null")
    shop.server.reply = by_turn(ORDER, DONE)
    result = gate(shop, *shop.live, "--json")
    now, then = trials_of(shop, "shop-gate"), trials_of(shop, "shop-gate/baseline")
    assert (result.status, [each["variant"] for each in result.json["checks"]]) == (0, ["tone=plain", "tone=brisk"])
    assert result.json["paid"]["episodes"] == sum(map(len, [*now.values(), *then.values()]))
    assert all(trials == list(range(1, len(trials) + 1)) for trials in [*now.values(), *then.values()])
    assert (len(now), len(then), now["tone=curt", "order"]) == (5, 4, [1])


def test_edit_that_shows_only_in_a_later_trial_is_not_called_unchanged(shop):
    """The model writes a fence only in its second episode, and the edit refuses fences."""
    shop.experiment(repeat=3, gate={"until_decided": True, "baseline_trials": 3, "drop": {"success": "40%"}})
    shop.server.reply = lambda request: (
        f"```json\n{ORDER}\n```" if len(shop.server.requests) == 3 else by_turn(ORDER, DONE)(request)
    )
    shop.record("-j", 1)
    shop.commit()
    shop.patch(VARIANTS, reply={"repair": False})
    assert gate(shop, *shop.live, "--json").json["unchanged"] is False
    for trials in (*trials_of(shop, "shop-gate").values(), *trials_of(shop, "shop-gate/baseline").values()):
        assert trials == list(range(1, len(trials) + 1))


def test_edit_that_changes_no_request_is_confirmed_on_the_stored_trials_alone(pinned):
    pinned.patch(VARIANTS, reply={"repair": False})
    assert gate(pinned, "--json").json["unchanged"]
    assert list(trials_of(pinned, "shop-gate").values()) == [[1, 2, 3, 4, 5]] * 12


def test_agent_that_fixes_its_own_temperature_gets_a_gate_of_fixed_size(shop):
    shop.write(
        "agent.py",
        """\
        def run(prompt, tools, client):
            messages = [{"role": "system", "content": prompt}]
            client.chat.completions.create(model="own", messages=messages, temperature=0)
            tools[0]()
        """,
    )
    shop.write(VARIANTS, "prompt: system.j2\nagent: agent.py:run\n")
    shop.model(temperature=None)
    shop.experiment(repeat=3)
    shop.commit()
    shop.replace(TEMPLATE, "a shop", "a fine shop")
    shop.server.reply = gives_up_if("hurry")
    result = gate(shop, *shop.live, "--until-decided")
    assert (result.status, "fixed size, since trials are copies" in result.out) == (4, True)
    assert [row["trial"] for row in shop.rows("shop-gate")] == [1, 2, 3]


def test_look_gives_its_known_answer():
    a, b, five = np.array([5, 5, 4, 3, 0, 5.0]), np.array([5, 2, 1, 1, 0, 3.0]), np.full(6, 5.0)
    assert look(Strata(a, five, b, five, np.arange(6)), 0.1) == (
        None,
        pytest.approx(-1 / 3),
        pytest.approx(0.010881, abs=1e-6),
    )


@pytest.mark.parametrize(
    ("counts", "units", "decision"),
    [
        ((20, 20, 0, 3), 30, None),
        ((20, 20, 0, 4), 30, "regressed"),
        ((20, 20, 10, 20), 30, "inconclusive"),
        ((1, 1, 0, 20), 30, "inconclusive"),
        ((5, 5, 10, 20), 3, "inconclusive"),
        ((5, 5, 10, 20), 80, "no_regression"),
    ],
)
def test_recheck_gives_its_known_answers(counts, units, decision):
    strata = Strata(*(np.array([float(count)]) for count in counts), np.arange(1))
    assert recheck("one", strata, units).decision == decision
