import { api, attempt } from "./api.js";

const form = document.getElementById("setup");
const { url, key, model, store, policy, list } = form.elements;
const listed = document.getElementById("listed");
const chosen = () => form.querySelector("[name=backend]:checked");
const server = () => ({ backend: chosen().value, base_url: url.value, key: key.value || null });

function listModels() {
  const asked = chosen();
  attempt(list, async () => {
    const models = await api("models", server());
    if (asked !== chosen()) return;
    document.getElementById("models").replaceChildren(...models.map((name) => new Option(name)));
    listed.textContent = models.length === 1 ? "The server has this one model." : `Choose among ${models.length} models.`;
    if (models.length === 1) model.value = models[0];
  });
}

function showServer() {
  const { dataset } = chosen();
  url.value = dataset.url;
  // A key typed for one server must not be sent to the next.
  key.value = model.value = listed.textContent = "";
  document.getElementById("address").hidden = "found" in dataset;
  document.getElementById("keep").hidden = !("keyed" in dataset);
  if ("found" in dataset) listModels();
}

form.addEventListener("change", (event) => event.target.name === "backend" && showServer());
list.addEventListener("click", listModels);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form.querySelector(".primary"), async () => {
    await api("setup", { ...server(), model: model.value, approval_policy: policy.value, store_key: store.checked });
    location.assign("/new");
  });
});

// A local server is offered at once. A cloud one waits for a click, because listing its models sends the key.
form.querySelector("[data-found]:not([data-keyed])")?.click();
