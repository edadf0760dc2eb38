// The inbox: filtering, and acting on the sessions that are selected.

import { api, attempt, byId } from "./api.js";
import { confirmFirst } from "./confirmation.js";
import { showProposals, startInbox } from "./inbox.js";

const [bar, renaming] = [byId("selected"), byId("renaming")];
const boxes = () => [...document.querySelectorAll("#sessions input")];
const chosen = () => boxes().filter(({ checked }) => checked);
const counted = (count) => `${count} session${count === 1 ? "" : "s"}`;
let [only, selected] = ["", new Set()];

const show = startInbox({
  query: () => ({ only, text: byId("filter").value }),
  onShown({ length }) {
    document.title = `${length ? `● ${length} need${length === 1 ? "s" : ""} you · ` : ""}TinyHarness`;
    select(selected);
  },
});

// Rows move as the list changes, so the selection is kept here. Only what is listed can stay selected.
function select(wanted) {
  for (const box of boxes()) box.checked = wanted.has(box.value);
  selected = new Set(chosen().map(({ value }) => value));
  bar.hidden = !selected.size;
  bar.firstElementChild.textContent = `${selected.size} selected`;
  renaming.hidden ||= selected.size !== 1;
  const all = (mark) => chosen().every(({ dataset }) => mark in dataset);
  const [pinned, archived] = [all("pinned"), all("archived")];
  const hidden = { Rename: selected.size !== 1, Pin: pinned, Unpin: !pinned, Archive: archived, Unarchive: !archived };
  for (const button of bar.querySelectorAll("button")) button.hidden = hidden[button.dataset.does] ?? false;
}

function send(control, name, fields) {
  attempt(control, () => api(name, fields).then(() => select(new Set())).finally(show));
}

function act(button) {
  const sessions = [...selected];
  const mark = (fields) => send(button, "mark", { sessions, ...fields });
  const actions = {
    "Select all": () => select(new Set(boxes().map(({ value }) => value))),
    "Select none": () => select(new Set()),
    "Mark as read": () => mark({ unread: false }),
    Pin: () => mark({ pinned: true }),
    Unpin: () => mark({ pinned: false }),
    Archive: () => mark({ archived: true }),
    Unarchive: () => mark({ archived: false }),
    Rename() {
      renaming.hidden = false;
      renaming.elements.title.value = chosen()[0].dataset.title;
      renaming.elements.title.select();
    },
    Delete() {
      const consequence = "The conversations are gone for good. A session whose work would be lost is kept";
      confirmFirst(`Delete ${counted(sessions.length)}`, consequence, () => send(button, "delete", { sessions }));
    },
  };
  actions[button.dataset.does]();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-only], [data-does]");
  if (!button) return;
  if (button.dataset.does) return act(button);
  only = button.dataset.only;
  show();
});
byId("sessions").addEventListener("change", () => select(new Set(chosen().map(({ value }) => value))));
byId("filter").addEventListener("input", show);
renaming.addEventListener("submit", (event) => {
  event.preventDefault();
  send(renaming, "rename", { session: [...selected][0], title: renaming.elements.title.value });
});

// A long session takes a moment to load after a restart, so the likely next one is asked for now.
const likely = boxes()[0];
if (likely) api("show", { session: likely.value, turns: false }).catch(() => {});
show().then(showProposals);
