// Puts the gateway's HTML into the page, touching only what differs.
// So a selection, an open fold and a half-typed note all survive an update.

import { byId, make, pieces } from "./api.js";
import { isArming } from "./arming.js";

const WORK_MILLISECONDS = 8;
const parse = (innerHTML) => make("template", { innerHTML }).content;

// Each element replaces the one with its id, or else is added to the end of the parent.
// With `after`, they instead replace all but that many of the parent's children.
export function patch(html, parentId, after) {
  const [content, parent] = [parse(html), byId(parentId)];
  if (Number.isInteger(after)) {
    const olds = [...parent.childNodes];
    const start = olds.indexOf(parent.children[after]);
    return morphAll(parent, start < 0 ? [] : olds.slice(start), [...content.childNodes]);
  }
  for (const fresh of [...content.children]) {
    if (byId(fresh.id)) morph(byId(fresh.id), fresh);
    else parent?.append(fresh);
  }
}

export async function refresh(address, fields) {
  for await (const html of pieces(address, fields)) patch(html);
}

// Adds a part to an empty element, pausing so that a huge one never holds the page up.
export async function fill(element, address) {
  let pauseAt = performance.now() + WORK_MILLISECONDS;
  element.ariaBusy = "true";
  try {
    for await (const html of pieces(address)) {
      if (!element.isConnected) return;
      const content = parse(html);
      (content.firstElementChild?.matches(".lines, [data-in-file]") ? element.lastElementChild : element).append(content);
      if (performance.now() < pauseAt) continue;
      await new Promise((resolve) => setTimeout(resolve));
      pauseAt = performance.now() + WORK_MILLISECONDS;
    }
  } catch (error) {
    element.append(make("p", { className: "problem" }, error.message));
  } finally {
    element.ariaBusy = null;
    element.dispatchEvent(new Event("filled", { bubbles: true }));
  }
}

function morph(present, fresh) {
  const same = present.nodeName === fresh.nodeName && present.id === fresh.id;
  // A button that asks for something else is another button: a click begun on the old one must not land on it.
  const asksTheSame = ["request", "fields"].every((name) => present.dataset?.[name] === fresh.dataset?.[name]);
  if (!same || !asksTheSame) return present.replaceWith(fresh);
  if (present.nodeType === Node.TEXT_NODE) {
    if (!fresh.data.startsWith(present.data)) present.data = fresh.data;
    else if (fresh.length > present.length) present.appendData(fresh.data.slice(present.length));
    return;
  }
  if (fresh.hasAttribute("data-keep") || present.isEqualNode(fresh)) return;
  for (const name of new Set([...present.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || (name === "disabled" && isArming(present))) continue;
    if (fresh.hasAttribute(name)) present.setAttribute(name, fresh.getAttribute(name));
    else present.removeAttribute(name);
  }
  const followsOutput = present.matches(".output") && present.scrollHeight - present.scrollTop - present.clientHeight < 8;
  morphAll(present, [...present.childNodes], [...fresh.childNodes]);
  if (followsOutput) present.scrollTop = present.scrollHeight;
}

function morphAll(parent, olds, news) {
  news.forEach((child, index) => (olds[index] ? morph(olds[index], child) : parent.append(child)));
  olds.slice(news.length).forEach((child) => child.remove());
}
