// The project chooser.

import { api, ask, attempt, byId, make } from "./api.js";
import { Listbox } from "./listbox.js";

const field = byId("repository");
const folders = new Listbox(field, byId("folders"));
const chosenStart = () => byId("new").elements.start.value;

function startingPoint() {
  const from = byId("from").value.trim();
  if (chosenStart() === "commit") return from ? { from } : { clean: true };
  return chosenStart() === "live" ? { live: true } : {};
}

async function start(repository, init = false) {
  field.value = repository;
  location.assign(`/sessions/${(await api("new", { repository, init, ...startingPoint() })).id}`);
}

function offerInit({ remedy }) {
  if (remedy !== "init") return "";
  const repository = field.value;
  const button = make("button", { type: "button" }, "Run git init, and start");
  button.addEventListener("click", () => attempt(button, () => start(repository, true)));
  return make("span", { className: "ways-on" }, button);
}

async function suggest() {
  const text = field.value;
  const found = text ? await api("complete-folder", { text }).catch(() => []) : [];
  if (text !== field.value) return;
  const choose = (path) => {
    field.value = path;
    folders.show([]);
    suggest();
  };
  folders.show(found.map((entry) => ({ label: entry.text, detail: entry.description, choose: () => choose(entry.text) })));
}

field.addEventListener("input", suggest);
field.addEventListener("keydown", (event) => folders.handle(event));
byId("new").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(byId("start"), () => start(field.value.trim()), offerInit);
});
byId("starts").addEventListener("change", () => (byId("revision").hidden = chosenStart() !== "commit"));
byId("browse").addEventListener("click", ({ target }) =>
  attempt(target, async () => {
    const chosen = await (await ask("/parts/pick-folder", { start: field.value })).json();
    if (chosen) await start(chosen);
  }, offerInit),
);
for (const button of document.querySelectorAll("[data-repository]")) {
  button.addEventListener("click", () => attempt(button, () => start(button.dataset.repository)));
}
