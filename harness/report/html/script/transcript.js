// Draws one episode as a chat.

import { link, stateInAddress } from "./address.js";
import { drawChecks, field } from "./checks.js";
import { withNewWords } from "./diff.js";
import { breakable, byId, counted, el, lazily, present, tag } from "./dom.js";
import { outcomeOf, run } from "./store.js";

const milestone = (text, tone) => el(`p.milestone.${tone}`, null, text);
const milestones = ({ meetsGoal, harms = [] }) => [
  meetsGoal && milestone("✓ The goal is met here", "good"),
  harms.map((harm) => milestone(`⚠ Violated ${harm}`, "bad")),
];
const bubble = (kind, who, ...content) => el(`div.message.${kind}`, null, who && el("span.who", null, who), content);

export const drawImage = (id) => byId(`image-${id}`) && el("img.case", { src: byId(`image-${id}`).textContent, alt: `The image ${id}` });

/** Returns the messages of a turn's request, each as its role and its text, and then whatever else was sent. */
export function requestOf(turn, texts) {
  const messages = (turn.request ?? []).map((at) => {
    const { role, content, ...rest } = JSON.parse(texts[at]);
    const text = typeof content === "string" ? content : content && JSON.stringify(content);
    return [role, present([text, Object.keys(rest).length > 0 && JSON.stringify(rest)]).join("\n")];
  });
  return [...messages, ...(turn.options ?? []).map((at) => ["options", texts[at]])];
}

export const everyTurn = (turns = []) => turns.flatMap((turn) => [turn, ...everyTurn(turn.calls?.flatMap((call) => call.turns ?? []))]);

function drawCall(call, transcript, other) {
  return [
    el(`div.call.${call.outcome ? "bad" : ""}`, null,
      el("pre", null, el("b", null, call.name), " ", withNewWords(call.args, other?.args), call.outcome && [" ", tag(call.outcome, "bad")]),
      call.turns && el("div.nested", null, call.turns.map((turn, at) => drawTurn(turn, transcript, other?.turns?.[at]))),
      !call.turns?.some((turn) => turn.finish?.[0] === call.result) && field("result", call.result),
      field("state", call.changes?.join("\n"))),
    milestones(call),
  ];
}

/** The answer is shown apart only if the reply does not show it: a program's result does not stand in its code. */
function drawReply(turn, other) {
  const [reply = "", [finish] = []] = [turn.reply, turn.finish];
  const isInReply = finish !== undefined && [finish, JSON.stringify(finish).slice(1, -1)].some((text) => reply.includes(text));
  const isSameData = () => finish.replace(/\s/g, "") === reply.replace(/\s/g, "");
  return [
    turn.thoughts && lazily("Reasoning", () => el("pre", null, turn.thoughts.join("\n\n"))),
    (reply.trim() || !turn.calls) && bubble("reply", null, el("pre", null, reply.trim() ? withNewWords(reply.trim(), other?.reply?.trim()) : "(empty)")),
    finish !== undefined && !isInReply && !isSameData() && !turn.calls?.some((call) => call.turns || call.args.includes(finish))
      && bubble("reply", "answer", el("pre", null, withNewWords(finish, other?.finish?.[0]))),
  ];
}

/** `other` is the turn beside it, if there is one. */
export function drawTurn(turn, transcript, other) {
  const { texts, causes = [], marked = [] } = transcript;
  const own = causes.filter(([name, , id]) => id + 1 === turn.key && id !== null && !/^(check|harm):|^wrong_class$/.test(name));
  const surplus = turn.surplus === "counts" ? tag("surplus: the goal was already met", "bad") : turn.surplus && tag("surplus, within the grace");
  const title = turn.number ? el("a", { href: link({ ...stateInAddress(), turn: turn.number }) }, `Turn ${turn.number}`) : "Given";
  return el(`article.turn.${turn.number ? "" : "given"}.${marked.includes(turn) ? "differs" : ""}`, { "data-key": turn.key },
    el("h4", null, el("b", null, turn.role), title, surplus, turn.status && tag(turn.status, "bad"), turn.faults?.map((kind) => tag(kind.replaceAll("_", " ")))),
    turn.hosted?.map((call) => el("div.call", null, field("run by the provider", call))),
    drawReply(turn, other),
    turn.calls?.map((call, at) => drawCall(call, transcript, other?.calls?.[at])),
    turn.failure && el("div.call.bad", null, field("failed", turn.failure)),
    turn.number && lazily("Exact request", () => requestOf(turn, texts).map(([role, text]) => field(role, text)), "request"),
    own.map(([, sentence]) => milestone(sentence, "bad")),
    turn.correction && bubble("user", "correction", el("pre", null, turn.correction)),
    turn.user && bubble("user", "user", el("pre", null, turn.user)),
    turn.unanswered && el("p.note", null, "No rule of the scripted user answers this."),
    milestones(turn));
}

export function drawSummary(episode, { modelCalls = 0, latency }) {
  const { kind, mark, word } = outcomeOf(episode);
  const stop = !["error", "unknown"].includes(episode.stop) && run.stops[episode.stop];
  return el("div.summary", null,
    el(`b.verdict.${kind}`, null, `${mark} ${word}`),
    el("b", null, breakable(run.arms[episode.arm].short)),
    el("span.note", null, present([`trial ${episode.trial}`, stop, counted(modelCalls, "model call"), latency && `${latency} s`]).join(" · ")));
}

const drawTip = (roles) => ({ id, text, chat, place }) => el("div.field.tip", null, el("span", null, "tip"), el("div", null,
  el("pre", null, text ?? id),
  el("p.note", null, roles.length > 0 && `Shown to ${roles.join(" and ")}. `,
    chat && el("a", { href: link({ ...stateInAddress(), tip: String(place) }) }, `From the warm-up chat ${id}`))));

export const drawStart = ({ task, images, tips, tipRoles = [], startsMet, calls, texts }) => el("div.turn", null,
  bubble("user", "user", el("pre", null, task ?? ""), images.map(drawImage)),
  tips.map(drawTip(tipRoles)),
  startsMet && milestone("✓ The goal is met from the start", "good"),
  calls?.map((call) => drawCall(call, { texts })));

export function drawEnd(episode, transcript) {
  const { ending, measures } = transcript;
  const saysSomething = episode.stop in run.stops && ending !== "It stopped.";
  const parts = present([saysSomething && field("end", ending), drawChecks(transcript), field("measures", measures?.join("\n"))]);
  return el(parts.length ? "div.card.end" : "div", null, parts);
}

export const drawTranscript = (episode, transcript) => [
  drawSummary(episode, transcript),
  drawStart(transcript),
  transcript.turns.map((turn) => drawTurn(turn, transcript)),
  drawEnd(episode, transcript),
];
