// One episode, turn by turn.

const field = (label, text, kind = "") => text !== undefined && el(`div.field.${kind}`, null, el("span", null, label), el("pre", null, text));
const milestone = (text, tone) => el(`p.milestone.${tone}`, null, text);
const milestones = ({ meetsGoal, harms = [] }) => [
  meetsGoal && milestone("✓ The goal is met here", "good"),
  harms.map((harm) => milestone(`⚠ Harm: ${harm}`, "bad")),
];

/** The messages of a turn's request, each as its role and its text, and then whatever else was sent. */
function requestOf(turn, texts) {
  const messages = (turn.request ?? []).map((at) => {
    const { role, content, ...rest } = JSON.parse(texts[at]);
    const text = typeof content === "string" ? content : content && JSON.stringify(content);
    return [role, present([text, Object.keys(rest).length > 0 && JSON.stringify(rest)]).join("\n")];
  });
  return [...messages, ...(turn.options ?? []).map((at) => ["options", texts[at]])];
}

function drawCall(call, transcript) {
  return [
    field(call.outcome ? `call, ${call.outcome}` : "call", `${call.name} ${call.args}`),
    call.turns && el("div.nested", null, call.turns.map((turn) => drawTurn(turn, transcript))),
    field("result", call.result),
    field("state", call.changes?.join("\n")),
    milestones(call),
  ];
}

function drawTurn(turn, transcript) {
  const { texts, marked = [] } = transcript;
  const late = turn.surplus === "counts";
  const surplus = late ? tag("surplus: the goal was already met", "bad") : turn.surplus && tag("surplus, within the grace");
  const marks = [surplus, turn.status && tag(turn.status, "bad"), faultTags(turn.faults)];
  return el(`article.turn.${turn.number ? "" : "given"}.${late ? "surplus" : ""}.${turn.cause ? "cause" : ""}.${marked.includes(turn) ? "differs" : ""}`, null,
    el("h4", null, turn.number ? `Turn ${turn.number}` : "Given", el("span", null, turn.role), marks),
    turn.hosted?.map((call) => field("run by the provider", call)),
    field("reply", turn.reply ?? "(empty)", "reply"),
    turn.calls?.map((call) => drawCall(call, transcript)),
    field("failed", turn.failure),
    field("finish", turn.finish?.[0]),
    field("told", turn.correction),
    field("user", turn.unanswered ? "(no rule of the scripted user answers this)" : turn.user),
    milestones(turn),
    turn.cause && milestone(`Why it failed: ${turn.cause}`, "bad"),
    turn.number && lazily("Exact request", () => requestOf(turn, texts).map(([role, text]) => field(role, text)), "request"));
}

const drawSummary = (episode, title) => el("div.summary", null,
  title ?? el("b", null, breakable(run.arms[episode.arm].short)),
  !title && run.arms[episode.arm].about && el("span.note", null, run.arms[episode.arm].about),
  successLabel(episode), stopLabel(episode), `${episode.calls} model call${episode.calls === 1 ? "" : "s"}`, harmTags(episode.harms));

const drawTip = (roles) => ({ id, text, chat, place }) => el("div.field.tip", null, el("span", null, "tip"), el("div", null,
  el("pre", null, text ?? id),
  el("p.note", null, roles.length > 0 && `Shown to ${roles.join(" and ")}. `,
    chat && el("a", { href: link({ ...stateInAddress(), tip: place }) }, `From the warm-up chat ${id}`))));

const drawImage = (id) => byId(`image-${id}`) && el("img.case", { src: byId(`image-${id}`).textContent, alt: `The case's image ${id}` });

const drawStart = ({ task, images = [], tips, tipRoles = [], startsMet, calls, texts }) => el("div.card", null,
  field("task", task ?? ""), images.map(drawImage), tips.map(drawTip(tipRoles)),
  startsMet && milestone("✓ The goal is met from the start", "good"), calls?.map((call) => drawCall(call, { texts })));

const drawEnd = ({ ending, measures }) => el("div.card", null, field("end", ending), field("measures", measures?.join("\n")));

function drawTranscript(episode, transcript) {
  const turns = transcript.turns?.map((turn) => drawTurn(turn, transcript));
  return [drawSummary(episode), drawStart(transcript), turns, drawEnd(transcript)];
}
