// Building elements. Text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("a.more", {href}, "text")`. Children that are null, false or empty are left out. */
function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.filter(Boolean).join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const fill = (element, ...children) => element.replaceChildren(...present(children));
const tag = (text, tone = "") => el(`span.tag.${tone}`, null, text);
const breakable = (name) => name.split(/(?<=[,/=@])/).map((part, at) => [at > 0 && el("wbr"), part]);
const link = (state) => `#${new URLSearchParams(state)}`;
const number = (count) => count.toLocaleString("en");

function table(label, header, rows) {
  const head = el("tr", null, header.map((name) => el("th", { scope: "col" }, name)));
  const whole = el("table", null, el("thead", null, head), el("tbody", null, rows));
  return el("div.scroll", { role: "region", "aria-label": label }, whole);
}

/** Shows the items a page at a time, so that thousands cost no more than a few. */
function paged(holder, items, size, draw) {
  const show = (count) => {
    const more = () => {
      show(count + size * 4);
      holder.querySelectorAll("tbody tr")[count].querySelector("a")?.focus();
    };
    const button = items.length > count && el("button.more", { onclick: more }, `Show more (${number(items.length - count)} left)`);
    fill(holder, items.length > 0 && draw(items.slice(0, count)), button);
  };
  show(size);
}

/** A disclosure whose content is made when it is first opened. */
function lazily(summary, make, kind = "") {
  const details = el(`details.${kind}`, null, el("summary", null, summary));
  details.make = () => details.children.length === 1 && details.append(...present([make()]));
  details.addEventListener("toggle", details.make);
  return details;
}
