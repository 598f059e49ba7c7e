"""The result files of other evaluation tools: Inspect, tau-bench, tau2-bench, Harbor and promptfoo."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from harness.core.errors import Where
from harness.core.json_data import as_text
from harness.core.messages import calls_of, from_user
from harness.importers.logged import Logged, LoggedTurn, Sightings, from_transcript, unpacked
from harness.importers.replies import reply_in
from harness.wire.bodies import count_or_none, mapping, mappings
from harness.wire.logged_messages import are_logged_messages

_GRADES = {"C": 1, "I": 0, "P": 0.5, "N": 0}  # Inspect's: correct, incorrect, partial, no answer


def inspect_log(log: dict[str, Any], where: Where, seen: Sightings) -> Iterator[Logged]:
    for sample in mappings(log.get("samples")):
        for logged in inspect_sample(sample, where, seen):
            logged.fields["model"] = mapping(log.get("eval")).get("model")
            yield logged


def inspect_sample(sample: dict[str, Any], where: Where, seen: Sightings) -> Iterator[Logged]:
    scores = mapping(sample.get("scores"))
    if len(scores) > 1:
        first = next(iter(scores))
        seen.notes[f'Success is the score "{first}". For another:  --map success=scores.NAME.value'] = None
    score = mapping(next(iter(scores.values()), sample.get("score"))).get("value")
    if isinstance(score, dict | list):
        seen.unknown["a score with several values"] += 1
        score = None
    fields = {"scenario": sample.get("id"), "trial": sample.get("epoch"), "success": score}
    messages = _with_attachments(sample.get("messages") or [], mapping(sample.get("attachments")))
    logged = from_transcript(seen.messages(messages), fields, where)
    logged.error = as_text(mapping(sample.get("error")).get("message") or "")
    logged.record = sample
    yield logged


def graded(score: Any) -> Any:
    return _GRADES.get(score, score) if isinstance(score, str) else score


def _with_attachments(data: Any, attachments: dict[str, Any]) -> Any:
    if isinstance(data, str) and data.startswith("attachment://"):
        return attachments.get(data.removeprefix("attachment://"), data)
    if isinstance(data, dict):
        return {key: _with_attachments(value, attachments) for key, value in data.items()}
    return [_with_attachments(item, attachments) for item in data] if isinstance(data, list) else data


def tau_record(record: dict[str, Any], where: Where, seen: Sightings) -> Iterator[Logged]:
    fields = {"scenario": record["task_id"], "trial": record.get("trial"), "success": record.get("reward")}
    logged = from_transcript(seen.messages(record["traj"]), fields, where)
    logged.error = as_text(mapping(record.get("info")).get("error") or "")
    yield logged


def tau2_results(results: dict[str, Any], where: Where, seen: Sightings) -> Iterator[Logged]:
    for simulation in mappings(results.get("simulations")):
        for logged in tau2_simulation(simulation, where, seen):
            logged.fields["model"] = mapping(mapping(results.get("info")).get("agent_info")).get("llm")
            yield logged


def tau2_simulation(simulation: dict[str, Any], where: Where, seen: Sightings) -> Iterator[Logged]:
    """Its user has tools too, whose calls are not the agent's."""
    messages = [one for each in mappings(simulation.get("messages")) for one in each.get("tool_messages") or [each]]
    own = [
        each
        for each in messages
        if each.get("requestor") != "user" and (each.get("role") != "user" or each.get("content"))
    ]
    reward = mapping(simulation.get("reward_info")).get("reward")
    fields = {"scenario": simulation.get("task_id"), "trial": simulation.get("trial"), "success": reward}
    logged = from_transcript(seen.messages(own), fields, where)
    if own and own[0].get("role") == "assistant" and not own[0].get("usage") and not logged.turns[0].reply.calls:
        del logged.turns[0]  # a fixed greeting, which no model wrote
    if simulation.get("termination_reason") == "infrastructure_error":
        logged.error = "tau2-bench reports an infrastructure error."
    logged.record = simulation
    yield logged


def atif_trajectory(trajectory: dict[str, Any], where: Where, seen: Sightings) -> Iterator[Logged]:
    agent, items = mapping(trajectory.get("agent")), list[Any]()
    for step in mappings(trajectory.get("steps")):
        said = {"role": step.get("source"), "content": step.get("message"), "usage": step.get("metrics")}
        items.append({**step, **said, "model": step.get("model_name")})
        for result in mappings(mapping(step.get("observation")).get("results")):
            if result.get("subagent_trajectory_ref"):
                seen.unknown["a reference to a sub-agent's trajectory"] += 1
            role = "tool" if calls_of(step) else "user"
            items.append({"role": role, "id": result.get("source_call_id"), "content": result.get("content")})
    fields = {
        "scenario": trajectory.get("session_id"),
        "model": agent.get("model_name"),
        "tools": agent.get("tool_definitions"),
    }
    yield from_transcript(seen.messages(items), fields, where)


def promptfoo_results(file: dict[str, Any], where: Where, seen: Sightings) -> Iterator[Logged]:
    results = mappings(mapping(file["results"]).get("results") or file["results"])
    labels: dict[Any, int] = {}
    tests: dict[str, int] = {}
    for result in sorted(results, key=lambda each: (each.get("promptIdx") or 0, each.get("testIdx") or 0)):
        prompt, response, provider = (mapping(result.get(key)) for key in ("prompt", "response", "provider"))
        label, test = str(prompt.get("label") or prompt.get("display") or ""), mapping(result.get("testCase"))
        number = labels.setdefault(label, len(labels) + 1)
        # Under --repeat each trial has an index of its own, so a test is known by what it holds.
        case = tests.setdefault(
            as_text([result.get("vars"), test.get("assert"), test.get("description")]), len(tests) + 1
        )
        fields = {
            "variant": label if re.fullmatch(r"[\w./ -]{1,40}", label) else f"prompt {number}",
            "scenario": f"{case} {test['description']}" if test.get("description") else f"test {case}",
            "model": provider.get("label") or provider.get("id"),
            "success": result.get("success"),
        }
        raw, output = unpacked(prompt.get("raw")), response.get("output")
        request = (
            seen.messages(raw) if raw and are_logged_messages(raw) else [from_user(as_text(prompt.get("raw") or ""))]
        )
        usage = mapping(response.get("tokenUsage"))
        counts = {
            "prompt_tokens": count_or_none(usage.get("prompt")),
            "completion_tokens": count_or_none(usage.get("completion")),
        }
        has_failed = result.get("failureReason") == 2 or (output is None and result.get("error"))
        turns = [] if output is None else [LoggedTurn(request, replace(reply_in(output, seen), **counts))]
        yield Logged(
            turns,
            [] if turns else request,
            fields,
            where,
            as_text(result.get("error") or "error") if has_failed else "",
            result,
        )
