import { api, attempt, byId } from "./api.js";
import { refresh } from "./patch.js";
import "./reloading.js";

const form = byId("setup");
const { url, key, model, store, policy, list, routed } = form.elements;
const listed = byId("listed");
const chosen = () => form.querySelector("[name=backend]:checked");
const server = () => ({ backend: chosen().value, base_url: url.value, key: key.value || null });
let tiers = {};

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
  byId("address").hidden = "found" in dataset;
  store.checked = chosen().value !== form.dataset.backend || !("found" in dataset);
  byId("keep").hidden = !("keyed" in dataset);
  if ("found" in dataset) listModels();
}

// Only what the user has changed is saved, so that a value from the environment stays there.
function changes() {
  const saved = form.dataset;
  const level = policy.value === saved.policy ? {} : { approval_policy: policy.value };
  const isSameServer = chosen().value === saved.backend && url.value === chosen().dataset.url && !key.value;
  if (level.approval_policy && isSameServer && model.value === saved.model && !routed.checked) return level;
  return { ...server(), ...level, model: model.value, tiers: routed.checked ? tiers : {}, store_key: store.checked };
}

form.addEventListener("change", (event) => event.target.name === "backend" && showServer());
list.addEventListener("click", listModels);
model.addEventListener("input", () => proposeTiers().catch(() => {}));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector(".primary"), async () => {
    await api("setup", changes());
    const { overriding } = await api("settings", {});
    location.assign(overriding.length ? "/setup" : "/new");
  });
});

byId("sign-in").addEventListener("click", ({ target }) =>
  attempt(target, async () => {
    await refresh("/parts/sign-in", {});
    if (byId("signing-in").hasAttribute("data-done")) location.reload();
  }),
);

// The server in use, or a local one, is shown at once. Any other waits for a click, because listing its models sends the key.
if (chosen()) showServer();
else form.querySelector("[data-found]:not([data-keyed])")?.click();
