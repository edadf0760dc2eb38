// Puts the gateway's HTML into the page, touching only what differs.
// So a selection, an open fold and a half-typed note all survive an update.

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

// Each element replaces the one with its id, or else is added to the end of `parentId`.
export function patch(html, parentId) {
  for (const fresh of [...parse(html).children]) {
    const present = document.getElementById(fresh.id);
    if (present) morph(present, fresh);
    else document.getElementById(parentId)?.append(fresh);
  }
}

function morph(present, fresh) {
  // A button that asks for something else is another button: a click begun on the old one must not land on it.
  const same = present.nodeName === fresh.nodeName && present.id === fresh.id;
  if (!same || present.dataset?.fields !== fresh.dataset?.fields) return present.replaceWith(fresh);
  if (present.nodeType === Node.TEXT_NODE) {
    if (fresh.data.startsWith(present.data)) present.appendData(fresh.data.slice(present.data.length));
    else present.data = fresh.data;
    return;
  }
  if (present.hasAttribute("data-keep") || present.isEqualNode(fresh)) return;
  for (const name of new Set([...present.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) present.setAttribute(name, fresh.getAttribute(name));
    else present.removeAttribute(name);
  }
  const [olds, news] = [[...present.childNodes], [...fresh.childNodes]];
  news.forEach((child, index) => (olds[index] ? morph(olds[index], child) : present.append(child)));
  olds.slice(news.length).forEach((child) => child.remove());
}
