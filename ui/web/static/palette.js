// The command palette and the shortcuts. Both are read from the page: data-palette lists a control,
// and data-keys gives it a key, pressed with Ctrl or ⌘. One with data-consequence is confirmed first.

import { api, byId } from "./api.js";
import { isArming, press } from "./arming.js";
import { confirmFirst } from "./confirmation.js";
import { Listbox } from "./listbox.js";

const LISTED = 60;
const MODIFIER = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";
const dialog = byId("palette");
const [field, list, status] = dialog.children;
const listbox = new Listbox(field, list);
let [entries, typedEntry] = [[], null];

// Each source gives entries of { label, detail, run }, or a promise of them. With `byLabel`, the detail is not searched.
export const sources = [controls, everywhere, sessions];

export async function choose(placeholder, from, fromTyped) {
  const found = (entries = from.map(() => []));
  Object.assign(field, { placeholder, value: "" });
  typedEntry = null;
  status.textContent = "Loading…";
  if (!dialog.open) dialog.showModal();
  const load = async (source, index) => {
    found[index] = await source();
    if (entries === found) filter();
  };
  filter();
  const failure = (await Promise.allSettled(from.map(load))).find(({ reason }) => reason);
  if (entries !== found) return;
  status.textContent = failure?.reason.message ?? "";
  // Until the list has arrived, what is typed may be half of a name in it.
  typedEntry = fromTyped;
  if (fromTyped) filter();
}

function filter() {
  const typed = field.value.trim();
  const words = typed.toLowerCase().split(/\s+/);
  const holdsWords = (text) => words.every((word) => text.toLowerCase().includes(word));
  const matches = entries.flat().filter(({ label, detail, byLabel }) => holdsWords(byLabel ? label : `${label} ${detail ?? ""}`));
  matches.sort((one, other) => holdsWords(other.label) - holdsWords(one.label));
  if (typed && typedEntry) matches.push(typedEntry(typed));
  listbox.show(matches.slice(0, LISTED).map((entry) => ({ ...entry, choose: () => (dialog.close(), entry.run()) })));
}

const isOffered = (control) => (!control.disabled || isArming(control)) && !control.closest("[hidden]");

function controls() {
  return [...document.querySelectorAll("[data-palette]")].filter(isOffered).map((control) => ({
    label: control.dataset.palette || control.textContent,
    detail: control.dataset.keys ? `${MODIFIER} ${control.dataset.keys.toUpperCase()}` : control.dataset.consequence,
    // A word of an action's description, such as "save", must not select it.
    byLabel: true,
    run: () => run(control),
  }));
}

function run(control) {
  const { consequence } = control.dataset;
  if (consequence) confirmFirst(control.textContent, consequence, () => press(control));
  else press(control);
}

function everywhere() {
  const go = (label, address) => ({ label, run: () => location.assign(address) });
  const theme = (label, name) => ({ label, run: () => (document.documentElement.dataset.theme = localStorage.theme = name) });
  const notifications = localStorage.notify
    ? { label: "Turn notifications off", run: () => delete localStorage.notify }
    : { label: "Turn notifications on", detail: "When a turn ends or waits", run: allowNotifications };
  return [
    ...[go("New session", "/new"), go("All sessions", "/"), go("Search all sessions", "/recall")],
    ...[go("Proposals", "/proposals"), go("Settings", "/setup"), notifications],
    ...[go("Change the provider or its key", "/setup#provider"), go("Set up routing", "/setup#routing")],
    ...[go("Edit the rules", "/setup#approvals"), go("MCP servers", "/setup#servers")],
    ...[theme("Light theme", "light"), theme("Dark theme", "dark"), theme("System theme", "")],
  ];
}

async function allowNotifications() {
  if ((await Notification.requestPermission()) === "granted") localStorage.notify = "yes";
}

async function sessions() {
  return (await api("sessions")).filter(({ subagent }) => !subagent).map(({ id, title, project, attention }) => ({
    label: title,
    detail: `${project.split("/").pop()} · ${attention}`,
    run: () => location.assign(`/sessions/${id}`),
  }));
}

field.addEventListener("input", filter);
field.addEventListener("keydown", (event) => listbox.handle(event, { enterChooses: true, tabMoves: true }));
document.querySelector("[data-open-palette] kbd").textContent = `${MODIFIER} K`;
let pressed = null;
document.addEventListener("pointerdown", ({ target }) => (pressed = target));
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-open-palette]")) choose("Find an action, a command or a session", sources);
  // A click on a dialog itself is one on its backdrop, unless it ends a drag that began inside.
  if (target.matches("[data-close]") || (target.matches("dialog") && target === pressed)) target.closest("dialog").close();
});
document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.altKey || event.shiftKey) return;
  const control = [...document.querySelectorAll("[data-keys]")].find(({ dataset }) => dataset.keys === event.key);
  if (!control || !isOffered(control)) return;
  event.preventDefault();
  if (!event.repeat) press(control);
});
