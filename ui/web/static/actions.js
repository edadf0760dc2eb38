// What the buttons and folds of a conversation do, going by their attributes.

import { api, attempt, byId, make } from "./api.js";
import { press } from "./arming.js";
import { fill } from "./patch.js";

const COPIED_MILLISECONDS = 1200;
const PAST_A_CONFLICT = {
  undo: ["Undo the rest", "undo", { skip_conflicts: true }],
  redo: ["Redo the rest", "redo", { skip_conflicts: true }],
  merge: ["Let the agent resolve it", "update", { resolve: true }],
  update: ["Let the agent resolve it", "update", { resolve: true }],
};

export function startActions(session, onDone) {
  function request(button) {
    const card = button.closest(".card");
    const inputs = [...(card?.querySelectorAll("input[name]") ?? [])];
    const typed = inputs.map((input) => [input.name, input.type === "checkbox" ? input.checked : input.value]);
    const fields = { session, ...Object.fromEntries(typed), ...JSON.parse(button.dataset.fields ?? "{}") };
    const name = button.dataset.request;
    closePopovers();
    const send = async () => {
      await api(name, fields);
      // The card is about to go, and the focus must not go with it.
      if (card && (card.contains(document.activeElement) || !card.isConnected)) byId("prompt").focus();
      onDone(name);
    };
    attempt(button, send, (error) => wayOn(name, fields, error));
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!target.closest(".popover")) closePopovers();
    if (button?.dataset.request) request(button);
    else if (button?.dataset.panel) openPanel(button.dataset);
    else if (button?.hasAttribute("data-copy")) copy(button);
  });
  document.addEventListener("keydown", ({ key, target, isComposing }) => {
    if (key === "Escape") closePopovers();
    // The button beside a field: a note is for denying, never for allowing.
    if (key === "Enter" && !isComposing && target.matches("[data-submits]") && target.value) press(target.nextElementSibling);
  });
  document.addEventListener("toggle", loadFold, true);
}

// The button that a refusal offers, if there is a way past it.
function wayOn(name, fields, { code }) {
  if (code !== "conflict" || !(name in PAST_A_CONFLICT) || fields.skip_conflicts || fields.resolve) return;
  const [label, request, more] = PAST_A_CONFLICT[name];
  const button = make("button", {}, label);
  Object.assign(button.dataset, { request, fields: JSON.stringify({ ...fields, ...more }) });
  return button;
}

function closePopovers() {
  for (const popover of document.querySelectorAll(".popover[open]")) popover.open = false;
}

function loadFold({ target: fold }) {
  const body = fold.querySelector(":scope > [data-source]");
  if (!fold.open || !body || body.ariaBusy) return;
  if (body.querySelector(".problem")) body.replaceChildren();
  if (!body.children.length) fill(body, body.dataset.source);
}

function openPanel({ panel: address, title }) {
  const panel = byId("panel");
  const body = make("div", { className: "diff", tabIndex: 0 });
  byId("panel-title").textContent = title;
  panel.lastElementChild.replaceWith(body);
  panel.showModal();
  fill(body, address);
}

function copy(button) {
  attempt(button, async () => {
    await navigator.clipboard.writeText(button.dataset.copy || button.nextElementSibling.textContent);
    byId("announcer").textContent = "Copied.";
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), COPIED_MILLISECONDS);
  });
}
