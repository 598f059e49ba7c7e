// Builds elements. Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);
export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("a.more", {href}, "text")`. Attributes and children that are null, false or empty are left out. */
export function el(selector, attributes, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  element.className = classes.filter(Boolean).join(" ");
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value || value === 0 || value === "") element.setAttribute(key, value);
  }
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));
export const tag = (text, tone = "") => el(`span.tag.${tone}`, null, text);
export const breakable = (name) => name.split(/(?<=[,/=@])/).map((part, at) => [at > 0 && el("wbr"), part]);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** Returns a disclosure whose content is made when it is first opened. */
export function lazily(summary, make, kind = "") {
  const details = el(`details.${kind}`, null, el("summary", null, summary));
  details.make = () => details.children.length === 1 && details.append(...present([make()]));
  details.addEventListener("toggle", details.make);
  return details;
}

export async function copyCommand(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // the browser refused, and the keyboard can copy it now
  }
}
