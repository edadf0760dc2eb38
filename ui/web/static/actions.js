// What the buttons and folds of a conversation do, going by their attributes.

import { api, attempt, byId, make } from "./api.js";
import { press } from "./arming.js";
import { confirmFirst } from "./confirmation.js";
import { fill } from "./patch.js";
import { waysOn } from "./refusals.js";

const COPIED_MILLISECONDS = 1200;
let lastPanel = null;

export function startActions(session, onDone) {
  function request(button) {
    const card = button.closest(".card");
    const fields = { session, ...entered(card), ...JSON.parse(button.dataset.fields ?? "{}") };
    const name = button.dataset.request;
    closePopovers();
    // A refusal is shown in the page, which a dialog would cover.
    const dialog = button.closest("dialog");
    dialog?.close();
    const send = async () => {
      const answer = await api(name, fields);
      if (name === "revert") await requireAChange(session, answer);
      // The card is about to go, and the focus must not go with it.
      if (card && (card.contains(document.activeElement) || !card.isConnected)) byId("prompt").focus();
      if (dialog && button.hasAttribute("data-stays")) openPanel(lastPanel);
      onDone(name, answer);
    };
    attempt(button, send, (error) => waysOn(name, fields, error));
  }

  // If the button has gone meanwhile, so has what the user was asked about.
  function askFirst(button) {
    confirmFirst(button.textContent, button.dataset.asksFirst, () => button.isConnected && request(button));
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!target.closest(".popover")) closePopovers();
    if (button?.dataset.asksFirst) askFirst(button);
    else if (button?.dataset.request) request(button);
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

async function requireAChange(session, turn) {
  const ended = await api("wait", { session, turn: turn.id });
  if (ended.state === "completed" && !ended.change_count) throw new Error("Nothing was reverted: the file has changed there since.");
}

function entered(card) {
  const inputs = [...(card?.querySelectorAll("input[name]:not([type=radio]), input[name]:checked, select[name]") ?? [])];
  const fields = Object.fromEntries(inputs.map((input) => [input.name, input.type === "checkbox" ? input.checked : input.value]));
  for (const box of card?.querySelectorAll("[data-list]:checked") ?? []) (fields[box.dataset.list] ??= []).push(box.value);
  return fields;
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

function openPanel(wanted) {
  const { panel: address, title, form } = (lastPanel = wanted);
  const panel = byId("panel");
  closePopovers();
  panel.classList.toggle("form", form !== undefined);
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
