// Follows one session. The gateway renders; this places the fragments and sends what buttons ask for.

import { api, attempt, fetchText } from "./api.js";
import { startComposer } from "./composer.js";
import { parse, patch } from "./patch.js";

const RECONNECT_MILLISECONDS = 500;
const NEAR_THE_END_PIXELS = 60;

const PAST_A_CONFLICT = {
  undo: ["Undo the rest", "undo", { skip_conflicts: true }],
  redo: ["Redo the rest", "redo", { skip_conflicts: true }],
  merge: ["Let the agent resolve it", "update", { resolve: true }],
  update: ["Let the agent resolve it", "update", { resolve: true }],
};

const byId = (id) => document.getElementById(id);
const scroller = byId("scroller");
const { session } = scroller.dataset;
const parts = `/parts/sessions/${session}`;
let following = true;
let events;

function keepUp() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

function show({ fragments, title, busy, waiting, locked }) {
  for (const [parent, html] of fragments) patch(html, parent);
  document.body.classList.add("loaded");
  document.title = `${waiting ? "● " : ""}${title} · TinyHarness`;
  byId("offline").hidden = true;
  byId("stop").hidden = !busy || locked || Boolean(document.querySelector("[data-request=recover]"));
  byId("steer").hidden = byId("stop").hidden;
  byId("send").disabled = locked;
  byId("prompt").placeholder = busy ? "Queue another prompt" : "Ask for a change";
  keepUp();
}

function connect() {
  events?.close();
  const source = (events = new EventSource(`${parts}/events${location.search}`));
  source.onopen = showSettings;
  source.onmessage = (event) => show(JSON.parse(event.data));
  // The browser's own retry gives up for good after an error status.
  source.onerror = () => {
    source.close();
    byId("offline").hidden = false;
    setTimeout(() => source === events && connect(), RECONNECT_MILLISECONDS);
  };
}

function showSettings() {
  fetchText(`${parts}/settings`).then(patch, (error) => (byId("problem").textContent = error.message));
}

async function loadFold({ target: fold }) {
  if (!fold.open || !fold.dataset.source || fold.children.length > 1) return;
  const body = fold.appendChild(document.createElement("div"));
  body.append(await fetchText(fold.dataset.source).then(parse, (error) => error.message));
}

document.addEventListener("toggle", loadFold, true);
document.addEventListener("click", ({ target }) => {
  if (target.closest("summary")) following = false;
  const button = target.closest("[data-request]");
  if (!button) return;
  const inputs = [...(button.closest(".card")?.querySelectorAll("[name]") ?? [])];
  const typed = inputs.map((input) => [input.name, input.type === "checkbox" ? input.checked : input.value]);
  const fields = { session, ...Object.fromEntries(typed), ...JSON.parse(button.dataset.fields ?? "{}") };
  const name = button.dataset.request;
  button.closest(".popover")?.removeAttribute("open");
  following = !(name === "undo" || name === "redo") || following;
  attempt(button, () => api(name, fields).then(showSettings), (error) => wayOn(name, fields, error));
});

// The button that a refusal offers, if there is a way past it.
function wayOn(name, fields, { code }) {
  if (code !== "conflict" || !(name in PAST_A_CONFLICT) || fields.skip_conflicts || fields.resolve) return;
  const [textContent, request, more] = PAST_A_CONFLICT[name];
  const button = Object.assign(document.createElement("button"), { textContent });
  Object.assign(button.dataset, { request, fields: JSON.stringify({ ...fields, ...more }) });
  return button;
}

let lastTop = 0;
scroller.addEventListener("scroll", () => {
  const nearTheEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END_PIXELS;
  // Only scrolling up lets go. The end moving away, as text arrives, does not.
  if (nearTheEnd || scroller.scrollTop < lastTop) following = nearTheEnd;
  lastTop = scroller.scrollTop;
});
const sizes = new ResizeObserver(keepUp);
for (const element of [byId("turns"), scroller]) sizes.observe(element);

startComposer(session, { onSent: () => (following = true), onCommand: showSettings });
connect();
