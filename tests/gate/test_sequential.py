import numpy as np
import pytest

from harness.stats.methods import Strata
from harness.stats.sequential import look
from tests.gate.test_gate import gate
from tests.server import by_turn
from tests.shop import DONE, LOOK, ORDER, TEMPLATE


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
    [(0, 0, 32, 60, 0.001944), (4, 1, 22, 60, 0.006928), (1, 4, 114, 108, None)],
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
    [ruling] = live.json["checks"]
    assert "suite" not in ruling
    assert variance is None or ruling["variance"] == pytest.approx(variance, abs=1e-6)
    assert "going on" in live.err
    pinned.cli("prune", "--delete")
    assert (gate(pinned, "-j", 1).status, pinned.rows("shop-gate")) == (status, rows)


def test_unchanged_agent_passes_at_once_even_with_too_few_stored_trials(pinned):
    pinned.experiment(gate={"baseline_trials": 20})
    assert (gate(pinned).status, len(pinned.rows("shop-gate"))) == (0, 12)


def test_estimate_calls_no_model(pinned):
    edit_that_breaks(pinned, 0)
    assert (gate(pinned, "--estimate", "--json").json["episodes"], pinned.server.requests) == (36, [])


def test_cap_exits_3_and_the_same_command_goes_on(pinned):
    edit_that_breaks(pinned, 0)
    assert gate(pinned, *pinned.live, "--max-calls", 30).status == 3
    assert (gate(pinned, *pinned.live).status, len(pinned.server.requests)) == (0, 64)


def test_rule_on_a_rate_that_should_be_low(pinned):
    edit_that_breaks(pinned, 0)
    pinned.experiment(gate={"drop": {"late": "10%"}})
    pinned.server.reply = by_turn(ORDER, LOOK, DONE)
    result = gate(pinned, *pinned.live)
    assert (result.status, "stopping late went from 0% to 100%" in result.out) == (1, True)


def test_bound_keeps_the_size_fixed(pinned):
    edit_that_breaks(pinned, 0)
    pinned.experiment(gate={"bounds": {"harms": {"max": 0}}})
    assert ("had a fixed size" in gate(pinned, *pinned.live).out, len(pinned.rows("shop-gate"))) == (True, 60)


def test_look_gives_its_known_answer():
    a, b, five = np.array([5, 5, 4, 3, 0, 5.0]), np.array([5, 2, 1, 1, 0, 3.0]), np.full(6, 5.0)
    assert look(Strata(a, five, b, five, np.arange(6)), 0.1) == (
        None,
        pytest.approx(-1 / 3),
        pytest.approx(0.010881, abs=1e-6),
    )
