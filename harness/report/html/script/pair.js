// Draws two episodes side by side, and the diff of their prompts.

import { differences, drawLines } from "./diff.js";
import { el, lazily } from "./dom.js";
import { outcomeOf, run } from "./store.js";
import { drawEnd, drawStart, drawSummary, drawTurn, everyTurn, requestOf } from "./transcript.js";

const MOST_CHOICES = 24;

/** Returns what to set beside an episode, the best first: one with the other outcome, in a variant that it is compared with. */
export function partnersOf(episode, arm) {
  const isCompared = (other) => run.sides.some((side) => side.includes(episode.arm) && side.includes(other.arm));
  const fit = (other) =>
    32 * (other.arm === arm) + 16 * (other.success !== null && other.success !== episode.success)
    + 4 * (other.arm !== episode.arm) + 2 * isCompared(other) + (other.trial === episode.trial);
  return episode.scenario.episodes.filter((other) => other !== episode).sort((one, other) => fit(other) - fit(one));
}

/** Returns the first request of each role, as lines. */
export function promptsOf({ turns, texts }) {
  const first = new Map();
  for (const turn of everyTurn(turns).filter((each) => each.number)) {
    if (!first.has(turn.role)) first.set(turn.role, requestOf(turn, texts).flatMap(([role, text]) => [`[${role}]`, ...text.split("\n")]));
  }
  return first;
}

export function promptDiff(transcripts) {
  const [left, right] = transcripts.map(promptsOf);
  const roles = [...left.keys()].filter((role) => right.has(role));
  const heading = (role) => (roles.length > 1 ? [[" ", `── ${role} ──`]] : []);
  return roles.length
    ? roles.flatMap((role) => [...heading(role), ...differences(left.get(role), right.get(role))])
    : differences([...left.values()][0] ?? [], [...right.values()][0] ?? []);
}

function drawPromptDiff(transcripts) {
  if (transcripts.some(({ turns }) => !turns.length)) return null;
  const lines = promptDiff(transcripts);
  const changed = lines.filter(([mark]) => mark !== " ").length;
  if (!changed) return el("p.note", null, "The rendered prompts are the same, for every role that spoke in both.");
  return lazily(`Diff of the rendered prompts: ${changed} lines (− left, + right)`, () => drawLines(lines));
}

/** The first two turns that did different things, however deep, with the step that holds them. */
function firstDifference(left, right) {
  const inside = (turn) => turn.calls?.flatMap((call) => call.turns ?? []) ?? [];
  for (let step = 0; step < Math.max(left.length, right.length); step++) {
    const turns = [left[step], right[step]];
    const nested = turns[0]?.action === turns[1]?.action ? firstDifference(...turns.map(inside)).turns : turns;
    const found = nested.length || turns[0].output === turns[1].output ? nested : turns;
    if (found.length) return { step, turns: found };
  }
  return { step: -1, turns: [] };
}

/** With every call alike, what the two finished with. */
function differentEnds(left, right) {
  const turns = [left.at(-1), right.at(-1)];
  return turns[0]?.finish?.[0] !== turns[1]?.finish?.[0] && { step: left.length - 1, turns, words: "The same calls, but a different final answer" };
}

/** The choices are links, so that the arrow keys stay free to move between cases. */
function drawChooser(opened, other, linkTo) {
  const choices = [...new Set([other, ...partnersOf(opened).slice(0, MOST_CHOICES)])].sort((one, two) => one.place - two.place);
  const draw = (each) => el(`a.tag.${each.success === 0 ? "bad" : ""}`, { href: linkTo(each), "aria-current": each === other && "true" },
    `${outcomeOf(each).mark} ${run.arms[each.arm].short}, trial ${each.trial}`);
  return choices.length > 1 && lazily("Compare with another episode", () => el("div", null, choices.map(draw)), "chooser");
}

/** The first episode is the one that was opened. Whichever is the baseline's goes on the left. */
export function drawPair([opened, other], given, linkTo) {
  const isSwapped = other.arm !== opened.arm && (run.sides.some(([a, b]) => a === other.arm && b === opened.arm)
    || (other.arm < opened.arm && !run.sides.some(([a, b]) => a === opened.arm && b === other.arm)));
  const [episodes, transcripts] = [[opened, other], given].map((pair) => (isSwapped ? [pair[1], pair[0]] : pair));
  const [left, right] = transcripts.map(({ turns }) => turns);
  // One step more, so that each side's ending stands right below its last turn.
  const steps = Array.from({ length: Math.max(left.length, right.length) + 1 }, (_, at) => [left[at], right[at]]);
  const found = firstDifference(left, right);
  const { step: fork, turns: marked, words = "First differing action" } = (found.step < 0 && differentEnds(left, right)) || found;
  const drawSide = (turns, at, side) => {
    if (turns[side]) return drawTurn(turns[side], { ...transcripts[side], marked }, turns[1 - side]);
    return at === transcripts[side].turns.length ? drawEnd(episodes[side], transcripts[side]) : el("div");
  };
  const hasCalls = [...left, ...right].some((turn) => turn.calls);
  const drawStep = (turns, at) => el(`div.pair.${at === fork ? "first-difference" : ""}`, null,
    at === fork && (hasCalls || steps.length > 2) && el("p.fork", null, words),
    [0, 1].map((side) => drawSide(turns, at, side)));
  return [
    el("div.pair.heads", null, episodes.map((each, side) => drawSummary(each, transcripts[side]))),
    drawChooser(opened, other, linkTo),
    drawPromptDiff(transcripts),
    fork < 0 && hasCalls && el("p.note", null, "Both took the same actions."),
    el("div.pair", null, transcripts.map(drawStart)),
    steps.map(drawStep),
  ];
}
