// The project chooser.

import { api, ask, attempt, byId } from "./api.js";
import { Listbox } from "./listbox.js";

const field = byId("repository");
const folders = new Listbox(field, byId("folders"));
const start = async (repository) => location.assign(`/sessions/${(await api("new", { repository })).id}`);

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
  attempt(byId("start"), () => start(field.value.trim()));
});
byId("browse").addEventListener("click", ({ target }) =>
  attempt(target, async () => {
    const chosen = await (await ask("/parts/pick-folder", { start: field.value })).json();
    if (chosen) await start((field.value = chosen));
  }),
);
for (const button of document.querySelectorAll("[data-repository]")) {
  button.addEventListener("click", () => attempt(button, () => start(button.dataset.repository)));
}
