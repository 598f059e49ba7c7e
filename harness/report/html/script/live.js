// Reloads a page that `harness view` serves once its run has changed, but never while the reader is busy with it.

const SECONDS = 1;
const PATIENCE = 3;

export function followTheRun(beforeReload) {
  const { status, version } = document.body.dataset;
  let lastAction = 0;
  for (const kind of ["scroll", "keydown", "pointerdown"]) addEventListener(kind, (event) => { lastAction = event.timeStamp; }, true);
  const isBusy = () => document.querySelector("dialog[open], :is(select, input):focus") || !getSelection().isCollapsed
    || (lastAction > 0 && performance.now() - lastAction < PATIENCE * 1000);

  async function look() {
    const response = await fetch(status).catch(() => null);
    if (!response?.ok) return; // the server has stopped
    if ((await response.text()) === version || isBusy()) setTimeout(look, SECONDS * 1000);
    else {
      beforeReload();
      location.reload();
    }
  }
  // A large run takes long to show, and the server must not spend all its time on that.
  if (status) setTimeout(look, Math.max(SECONDS * 1000, 3 * performance.now()));
}
