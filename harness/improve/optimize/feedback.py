"""Words what the writer is told: GEPA's own request, with our causes, failed checks and short transcripts in it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gepa.strategies.instruction_proposal import InstructionProposalSignature

from harness.common.json_data import as_text, to_json
from harness.common.redaction import redact
from harness.config.scenario import Scenario
from harness.improve.optimize.editor import Candidate
from harness.improve.optimize.prose import Prose, Rejected
from harness.scorers.causes import causes_of, sentence_for
from harness.scorers.stopping import own_turns
from harness.scorers.transcript import talk_of
from harness.types import Reply, Trace

_LONGEST_INPUT, _LONGEST_STEP, _LONGEST_OTHER, _MOST_STEPS = 1_500, 400, 3_000, 12
_RULES = (
    "State general rules, and do not quote the examples: a text that copies the words of an input is rejected. "
    "Keep it short, and reply with the whole new text in one ``` block."
)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]} [...] {text[-most // 3 :]}"


def example_of(trace: Trace, scenario: Scenario, prompt: str) -> dict[str, str]:
    """Returns one episode under the headings that GEPA's own adapters use."""
    turns = own_turns(trace)
    sent = "\n".join(message.text for message in trace.request(turns[0])) if turns else ""
    cells = ((name, as_text(value)) for name, value in scenario.vars["vars"].items())
    filled_in = [f"{name}: {text}" for name, text in cells if text in sent and text not in f"{trace.task}\n{prompt}"]
    return {
        "Inputs": _shortened("\n".join([trace.task, *filled_in]), _LONGEST_INPUT),
        "Generated Outputs": "\n".join(_steps(trace)),
        "Feedback": "\n".join(_shortened(line, _LONGEST_STEP) for line in dict.fromkeys(_findings(trace))) or "Right.",
    }


def _steps(trace: Trace) -> list[str]:
    steps = [as_text(each["agent"]) if "agent" in each else to_json(each) for each in talk_of(trace)[1:]]
    steps += [turn.reply.message.as_written() for turn in own_turns(trace)[-1:] if not turn.said and not turn.finish]
    if len(steps) > _MOST_STEPS:
        steps = [*steps[: _MOST_STEPS // 2], "[...]", *steps[-_MOST_STEPS // 2 :]]
    return [_shortened(step, _LONGEST_STEP) for step in steps]


def _findings(trace: Trace) -> Iterator[str]:
    yield from (sentence_for(cause.name) for cause in causes_of(trace))
    if trace.goal_reason and not trace.goal_met:
        yield f"The goal was not met: {trace.goal_reason}"
    if trace.answer_reason and not trace.answer_passed:
        yield f"The answer had to pass this: {trace.answer_reason}"
    for name, score in trace.checks.items():
        if score.classes and not score.passed:
            yield f"The right class is {score.classes[0]}."
        elif not score.passed or score.value < 1:
            scored = f"scored {score.value:.2f}" if score.min is not None else "failed"
            wanted = score.rubric or score.expected
            yield " ".join(
                filter(None, [f'"{name}" {scored}.', "" if wanted in score.reason else wanted, score.reason])
            )


def request_for(
    candidate: Candidate, component: str, prose: Prose, examples: Sequence[Mapping[str, Any]], last: Rejected | None
) -> str:
    fields = {"current_instruction_doc": candidate[component], "dataset_with_feedback": examples}
    sections = [as_text(InstructionProposalSignature.prompt_renderer(fields))]
    if others := [f"[{name}]\n{text}" for name, text in candidate.items() if name != component]:
        sections.append(f"You are rewriting only {component}. The assistant also gets these, which stay as they are:")
        sections.append(_shortened("\n".join(others), _LONGEST_OTHER))
    if prose.tags:
        tags = "  ".join(" ".join(tag.split()) for tag in prose.tags)
        sections.append(f"It is a template. Keep each of these tags exactly, in this order, and add no other:  {tags}")
    sections.append(_RULES)
    if last:
        sections.append(f"Your last text was rejected. {last.detail}")
    return redact("\n\n".join(sections))


def text_in(reply: Reply) -> str:
    """Returns the fenced text. GEPA alone would also take a refusal, or half a text, for a prompt."""
    text = reply.text.rpartition("</think>")[2]
    if reply.finish_reason == "length":
        raise Rejected("no_text", "It was too long, and was cut off.")
    if text.count("```") < 2:
        raise Rejected("no_text", "It was not in a ``` block.")
    return redact(InstructionProposalSignature.output_extractor(text)["new_instruction"])
