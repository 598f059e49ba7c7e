// Scenarios down, variants across.

function drawGrid() {
  const rows = run.scenarios.map((name) => ({ name, cells: run.arms.map(() => ({ all: 0, scored: 0, won: 0, errors: 0 })) }));
  for (const { scenario, arm, success, stop } of run.episodes) {
    const cell = rows[scenario].cells[arm];
    cell.all += 1;
    cell.errors += stop === "error";
    cell.scored += success !== null;
    cell.won += success ?? 0;
  }
  const rate = (cell) => cell.won / cell.scored;
  for (const row of rows) {
    for (const [a, b] of run.sides) row.cells[b].change ??= rate(row.cells[b]) - rate(row.cells[a]) || 0;
    row.change = Math.max(0, ...row.cells.map((cell) => Math.abs(cell.change ?? 0)));
  }
  rows.sort((one, other) => other.change - one.change);

  const drawCell = (scenario) => (cell, place) => {
    if (!cell.all) return el("td.note", { title: "not run" }, "–");
    const variant = run.arms[place].name;
    const text = cell.scored ? `${number(cell.won)} of ${number(cell.scored)}` : cell.errors ? "error" : number(cell.all);
    const moved = cell.change ? el("small", null, cell.change > 0 ? "▲" : "▼") : null;
    const errors = cell.scored > 0 && cell.errors > 0 && el("small", { title: `${cell.errors} errors` }, "⚠");
    const attributes = {
      href: link({ variant, scenario }),
      style: `--rate: ${rate(cell) || 0}`,
      "aria-label": `${scenario}, ${variant}: ${text}`,
    };
    return el("td", null, el("a", attributes, text, moved, errors));
  };
  const header = ["scenario", ...run.arms.map((arm) => breakable(arm.short))];
  const drawRow = ({ name, cells }) => el("tr", null, el("th", { scope: "row" }, breakable(name)), cells.map(drawCell(name)));
  const key = run.sides.length > 0 && el("p.note", null, "▲ and ▼ mark more and fewer successes than the baseline. One cell alone is weak evidence.");
  byId("grid").style.setProperty("--arms", run.arms.length);
  paged(byId("grid"), rows, 30, (shown) => [table("Scenarios", header, shown.map(drawRow)), key]);
}
