// The review of a session's changes.

import { attempt, keep, make, recalled } from "../api.js";
import { fill } from "../patch.js";
import { draw, redraw } from "./redrawing.js";

const SPLIT_KEY = "split-1";
const MOST_VIEWED = 2000;

export function start(session, panel) {
  const viewedKey = `viewed-1-${session}`;
  const viewed = () => recalled(viewedKey) ?? [];
  let turn = "";

  function load() {
    const query = new URLSearchParams({ turn, split: recalled(SPLIT_KEY) ?? false });
    return draw(panel, `/parts/sessions/${session}/changes?${query}`);
  }

  function showViewed() {
    const marked = new Set(viewed());
    const entries = new Map([...panel.querySelectorAll("[data-goes-to]")].map((entry) => [entry.dataset.goesTo, entry]));
    for (const box of panel.querySelectorAll("[data-viewed]")) {
      const [file, isViewed] = [box.closest(".file"), marked.has(box.dataset.viewed)];
      if (isViewed !== file.classList.contains("viewed")) file.open = !isViewed;
      box.checked = isViewed;
      for (const element of [file, entries.get(file.dataset.path)]) element?.classList.toggle("viewed", isViewed);
    }
  }

  async function expand(button) {
    const lines = make("div", {});
    const holder = make("div", {}, lines);
    const row = button.parentElement;
    row.before(holder);
    await fill(holder, button.dataset.expands);
    (lines.querySelector("button") ?? panel.firstElementChild).focus({ preventScroll: true });
    button.remove();
    if (!row.children.length) row.remove();
  }

  function goTo(path) {
    const file = [...panel.querySelectorAll(".file")].find(({ dataset }) => dataset.path === path);
    file.open = true;
    file.scrollIntoView();
    file.firstElementChild.focus();
  }

  const refocus = (selector) => () => panel.querySelector(selector)?.focus();

  panel.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.dataset.expands) attempt(button, () => expand(button));
    else if (button?.dataset.goesTo) goTo(button.dataset.goesTo);
    else if (button?.hasAttribute("data-split")) {
      keep(SPLIT_KEY, button.ariaPressed !== "true");
      redraw(panel, load).then(refocus("[data-split]"));
    }
  });
  panel.addEventListener("change", ({ target }) => {
    if (target.dataset.viewed) {
      const others = viewed().filter((mark) => mark !== target.dataset.viewed);
      keep(viewedKey, (target.checked ? [...others, target.dataset.viewed] : others).slice(-MOST_VIEWED));
      showViewed();
      target.closest(".file").firstElementChild.focus();
    } else if (target.hasAttribute("data-scope")) {
      turn = target.value;
      load().then(refocus("[data-scope]"));
    }
  });
  panel.addEventListener("filled", showViewed);
  addEventListener("storage", ({ key }) => key === viewedKey && showViewed());
  load();
  return { reload: () => redraw(panel, load) };
}
