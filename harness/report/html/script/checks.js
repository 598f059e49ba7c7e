// Draws the checks of an episode.

import { clipped, el, tag } from "./dom.js";

export const field = (label, content, kind = "") =>
  content !== undefined && content !== null && el(`div.field.${kind}`, null, el("span", null, label), el("pre", null, content));

export const drawCheckTag = ({ name, passed, score }) => tag(`${passed ? "✓" : "✗"} ${name}${score ? ` ${score}` : ""}`, passed ? "" : "bad");

export function drawChecks({ checks, answer }) {
  const drawFailed = (check) => el("div.check.bad", null,
    el("h4", null, `✗ ${check.name}`, check.score && el("span", null, `scored ${check.score}, and needs ${check.least}`)),
    field("expected", check.expected),
    field(check.isJudged ? "the judge" : "got", check.reason),
    field("answer", answer?.trim() ? clipped(answer.trim(), 300) : "(none)"));
  const drawPassed = (check) => el("div.check", null, drawCheckTag(check), check.isJudged && el("span.note", null, check.reason));
  return [checks.filter((check) => !check.passed).map(drawFailed), checks.filter((check) => check.passed).map(drawPassed)];
}
