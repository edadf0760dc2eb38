// Comments on the lines of a diff. Each becomes an attachment of the next prompt.

import { make } from "./api.js";

const NUMBER = ".lines td:first-child > button";

export function startComments(attachments) {
  function open(number) {
    const row = number.closest("tr");
    if (row.nextElementSibling?.matches(".comment")) return row.nextElementSibling.querySelector("textarea")?.focus();
    const place = `${row.closest(".file").dataset.path}:${number.textContent}`;
    const editor = make("textarea", { ariaLabel: `Comment on ${place}`, placeholder: "What should change here?", rows: 2 });
    const cell = make("td", { colSpan: 3 });
    const form = make("tr", { className: "comment" }, cell);
    const close = () => (form.remove(), number.focus());

    function add() {
      const comment = editor.value.trim();
      if (comment) {
        const where = row.matches(".removed") ? `${place} (a line that was removed)` : place;
        attachments.add({ label: `Comment on ${place}`, text: `${where}\n> ${row.lastElementChild.textContent}\n${comment}` });
        form.after(make("tr", { className: "commented" }, make("td", { colSpan: 3 }, `For the next prompt: ${comment}`)));
      }
      close();
    }

    editor.onkeydown = (event) => {
      const action = { Enter: add, Escape: close }[event.key];
      if (!action || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      action();
    };
    const buttons = [make("button", { className: "small", onclick: close }, "Cancel")];
    buttons.push(make("button", { className: "small primary", onclick: add }, "Add to the prompt"));
    cell.append(make("div", { className: "row" }, editor, ...buttons));
    row.after(form);
    editor.focus();
  }

  document.addEventListener("click", ({ target }) => target.matches(NUMBER) && open(target));
  // Tab stops at one line in each stretch, and the arrows go on from there.
  document.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !event.target.matches(NUMBER)) return;
    const numbers = [...event.target.closest(".diff").querySelectorAll(NUMBER)];
    numbers[numbers.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
}
