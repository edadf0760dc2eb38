// The side panel: which tab is open, and how wide it is. Each tab's code is loaded when it is first opened.

import { byId, keep, make, recalled } from "./api.js";
import { sources } from "./palette.js";

const STORAGE_KEY = "side-1";
const [NARROWEST, WIDEST, STEP] = [20, 75, 5];
const [side, grip] = [byId("side"), byId("grip")];
const tabs = [...side.querySelectorAll("[role=tab]")];
// In a narrow window the panel covers the conversation.
const covers = matchMedia("(width < 56rem)");

export function startSide(session) {
  const started = {};
  const stale = new Set();
  let [open, styles] = ["", null];
  const remember = (changes) => keep(STORAGE_KEY, { ...recalled(STORAGE_KEY), ...changes });

  function loadStyles() {
    const link = make("link", { rel: "stylesheet", href: new URL("panel/panel.css", import.meta.url) });
    document.head.append(link);
    return new Promise((resolve) => (link.onload = link.onerror = resolve));
  }

  async function show(name) {
    open = name;
    if (name) await (styles ??= loadStyles());
    side.hidden = !open;
    side.querySelector(".problem").textContent = "";
    for (const tab of tabs) {
      const isOpen = tab.dataset.tab === open;
      Object.assign(tab, { ariaSelected: String(isOpen), tabIndex: isOpen ? 0 : -1 });
      byId(`side-${tab.dataset.tab}`).hidden = !isOpen;
    }
    if (!name) return null;
    const tab = await (started[name] ??= import(`./panel/${name}.js`).then(({ start }) => start(session, byId(`side-${name}`), choose)));
    if (stale.delete(name)) tab.reload();
    return tab;
  }

  function choose(name) {
    remember({ tab: name });
    return show(name);
  }

  function outdate(name) {
    if (name === open) started[name]?.then((tab) => tab.reload());
    else if (started[name]) stale.add(name);
  }

  function resize(wanted) {
    const width = Math.round(Math.min(Math.max(wanted, NARROWEST), WIDEST));
    side.style.setProperty("--side-width", `${width}vw`);
    grip.ariaValueNow = width;
    remember({ width });
  }

  async function act(target) {
    const control = target.closest("[data-tab], [data-file], [data-mention], [data-previews]");
    if (!control) return;
    const { tab, file, mention, line, previews } = control.dataset;
    if (previews) (await choose("preview")).open(previews);
    else if (tab === undefined) (await choose("files")).open({ path: file ?? mention, mentioned: !file, line });
    else if (tab) (await choose(tab)).focus?.();
    else choose("").then(() => byId("prompt").focus());
  }

  document.addEventListener("click", ({ target }) => act(target));
  document.addEventListener("keydown", ({ key, target }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (key === "Enter" && target.matches("a[data-mention]")) act(target);
    else if (step && target === grip) resize(Number(grip.ariaValueNow) - step * STEP);
    else if (step && tabs.includes(target)) {
      const next = tabs.at((tabs.indexOf(target) + step) % tabs.length);
      choose(next.dataset.tab).then(() => next.focus());
    }
  });
  grip.onpointerdown = (event) => (event.preventDefault(), grip.setPointerCapture(event.pointerId));
  grip.onpointermove = ({ pointerId, clientX }) => grip.hasPointerCapture(pointerId) && resize(100 - (100 * clientX) / innerWidth);
  sources.unshift(() => ["terminal", "preview"].map((name) => ({ label: `Open the ${name}`, run: () => act(byId(`tab-${name}`)) })));

  const { tab, width } = recalled(STORAGE_KEY) ?? {};
  if (width) resize(width);
  // Merely opening another session must not start a shell in it.
  const wouldStartAShell = tab === "terminal" && !sessionStorage.getItem(`terminal-${session}`);
  if (tab && !covers.matches) show(wouldStartAShell ? "changes" : tab);

  return {
    reload: () => outdate("changes"),
    tell(frame, previous) {
      if (previous.files && frame.files !== previous.files) ["changes", "files"].forEach(outdate);
      if (frame.processes) outdate("preview");
    },
  };
}
