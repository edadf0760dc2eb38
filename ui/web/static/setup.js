// The settings. Each section is saved alone.

import { api, attempt, byId } from "./api.js";
import { refresh } from "./patch.js";
import "./reloading.js";

const form = byId("setup");
const { url, key, model, store, policy, list, routed } = form.elements;
const listed = byId("listed");
const chosen = () => form.querySelector("[name=backend]:checked");
const server = () => ({ backend: chosen().value, base_url: url.value, key: key.value || null });
let [tiers, trial] = [{}, null];

async function proposeTiers() {
  tiers = await api("tiers", { models: [...byId("models").options].map(({ value }) => value), chosen: model.value });
  byId("tiers").textContent = Object.entries(tiers).map((pair) => pair.join(" to ")).join(", ");
  routed.parentElement.hidden = !tiers.low;
}

function listModels() {
  const asked = chosen();
  attempt(list, async () => {
    const models = await api("models", server());
    if (asked !== chosen()) return;
    byId("models").replaceChildren(...models.map((name) => new Option(name)));
    const few = ["The server lists no models. Type a name.", "The server has this one model."];
    listed.textContent = few[models.length] ?? `Choose among ${models.length} models.`;
    if (models.length === 1) model.value ||= models[0];
  });
}

function showServer() {
  const { dataset } = chosen();
  url.value = dataset.url;
  // A key typed for one server must not be sent to the next.
  key.value = model.value = listed.textContent = "";
  if (chosen().value === form.dataset.backend) model.value = form.dataset.model;
  [routed.checked, routed.parentElement.hidden] = [false, true];
  byId("address").hidden = false;
  key.placeholder = "found" in dataset && "keyed" in dataset ? "Leave it empty to keep the present key" : "";
  store.checked = chosen().value !== form.dataset.backend || !("found" in dataset);
  byId("keep").hidden = !("keyed" in dataset);
  if ("found" in dataset) listModels();
}

async function testAndSave() {
  const fields = { ...server(), model: model.value, tiers: routed.checked ? tiers : {}, store_key: store.checked };
  const status = form.querySelector("[data-saved]");
  trial = new AbortController();
  [byId("cancel").hidden, status.textContent] = [false, "Trying the model…"];
  try {
    await api("setup", { ...fields, approval_policy: policy?.value }, trial.signal);
  } finally {
    [byId("cancel").hidden, status.textContent] = [true, trial.signal.aborted ? "Cancelled." : ""];
  }
  const { overriding } = await api("settings", {});
  if (!form.dataset.backend && !overriding.length) return location.assign("/new");
  sessionStorage.saved = "yes";
  location.reload();
}

const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
const edited = new Set();
const SECTIONS = {
  level: ({ policy }) => api("setup", { approval_policy: policy }),
  routing: ({ enabled, ...tiers }) => api("save-routing", { enabled: Boolean(enabled), tiers }),
  async rules() {
    const boxes = [...byId("rules-form").querySelectorAll("textarea")];
    const read = (property) => Object.fromEntries(boxes.map((box) => [box.name, lines(box[property])]));
    const rules = read("value");
    await api("save-rules", { rules, before: read("defaultValue") });
    for (const box of boxes) box.defaultValue = rules[box.name].join("\n");
  },
  server: ({ name, runs, enabled }, isNew) => api("save-server", { name, runs, enabled: isNew || Boolean(enabled), is_new: isNew }),
};

for (const section of document.querySelectorAll("[data-saves]")) {
  const status = section.querySelector("[data-saved]");
  section.addEventListener("input", () => {
    status.textContent = "";
    edited.add(section);
  });
  section.addEventListener("submit", (event) => {
    event.preventDefault();
    const isNew = section.hasAttribute("data-reloads");
    attempt(event.submitter, async () => {
      status.textContent = "";
      await SECTIONS[section.dataset.saves](Object.fromEntries(new FormData(section)), isNew);
      status.textContent = "Saved.";
      edited.delete(section);
      if (isNew) location.reload();
    });
  });
}

// Saving one section may reload the page, and what is typed in the others must still be there.
const fieldsOf = (section) => [...section.querySelectorAll("textarea, input:not([type=hidden])")];
const nameOf = (section) => section.ariaLabel ?? section.id;
const unsaved = JSON.parse(sessionStorage.getItem("unsaved-1")) ?? {};
for (const section of document.querySelectorAll("[data-saves]")) {
  if (!unsaved[nameOf(section)]) continue;
  fieldsOf(section).forEach((field, n) => Object.assign(field, unsaved[nameOf(section)][n]));
  section.querySelector("[data-saved]").textContent = "Not saved yet.";
  edited.add(section);
}
addEventListener("pagehide", () => {
  const typed = [...edited].map((section) => [nameOf(section), fieldsOf(section).map(({ value, checked }) => ({ value, checked }))]);
  sessionStorage.setItem("unsaved-1", JSON.stringify(Object.fromEntries(typed)));
});

form.addEventListener("change", (event) => event.target.name === "backend" && showServer());
list.addEventListener("click", listModels);
model.addEventListener("input", () => proposeTiers().catch(() => {}));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector(".primary"), testAndSave);
});
byId("cancel").addEventListener("click", () => trial.abort());
if (sessionStorage.saved) form.querySelector("[data-saved]").textContent = "Saved.";
delete sessionStorage.saved;
// The page is written after the browser has looked for the section that the address names.
byId(location.hash.slice(1))?.scrollIntoView();

byId("sign-in").addEventListener("click", ({ target }) =>
  attempt(target, async () => {
    await refresh("/parts/sign-in", {});
    if (byId("signing-in").hasAttribute("data-done")) location.reload();
  }),
);

for (const button of document.querySelectorAll("[data-signs-in]")) {
  button.addEventListener("click", () =>
    attempt(button, async () => {
      const name = button.dataset.signsIn;
      const { url } = await api("server-sign-in", { name });
      const link = Object.assign(button.nextElementSibling, { href: url, textContent: `Go on at ${new URL(url).host}`, hidden: false });
      await api("server-sign-in", { name, wait: true }).finally(() => (link.hidden = true));
      location.reload();
    }),
  );
}

// The server in use, or a local one, is shown at once. Any other waits for a click, because listing its models sends the key.
if (chosen()) showServer();
else form.querySelector("[data-found]:not([data-keyed])")?.click();
