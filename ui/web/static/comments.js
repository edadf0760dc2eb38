// Comments on the lines of a diff. Each becomes an attachment of the next prompt.

import { make } from "./api.js";

const NUMBER = ".lines td > button";
const isRemoved = (number) => Boolean(number.closest(".removed"));
const codeAt = (number) => number.parentElement.nextElementSibling.nextElementSibling.textContent;

export function startComments(attachments) {
  // A comment is shown under its line in every diff and file that has that line.
  function showComments() {
    for (const row of document.querySelectorAll(".commented")) row.remove();
    for (const { place, text } of attachments.items.filter((item) => item.place)) {
      const numbers = document.querySelectorAll(`[data-path="${CSS.escape(place.path)}"] [aria-label="Comment on line ${place.line}"]`);
      for (const number of [...numbers].filter((found) => isRemoved(found) === place.isRemoved && codeAt(found) === place.code)) {
        const row = number.closest("tr");
        const comment = text.split("\n").slice(2).join("\n") || text;
        row.after(make("tr", { className: "commented" }, make("td", { colSpan: row.cells.length }, `For the next prompt: ${comment}`)));
      }
    }
  }

  function open(number) {
    const row = number.closest("tr");
    if (row.nextElementSibling?.matches(".comment")) return row.nextElementSibling.querySelector("textarea")?.focus();
    const place = { path: row.closest(".file").dataset.path, line: number.textContent, isRemoved: isRemoved(number), code: codeAt(number) };
    const name = `${place.path}:${place.line}`;
    const editor = make("textarea", { ariaLabel: `Comment on ${name}`, placeholder: "What should change here?", rows: 2 });
    const cell = make("td", { colSpan: row.cells.length });
    const form = make("tr", { className: "comment" }, cell);

    function close() {
      form.remove();
      number.focus();
      number.dispatchEvent(new Event("commented", { bubbles: true }));
    }

    function add() {
      const comment = editor.value.trim();
      const where = place.isRemoved ? `${name} (a line that was removed)` : name;
      if (comment) attachments.add({ label: `Comment on ${name}`, text: `${where}\n> ${place.code}\n${comment}`, place });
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

  attachments.addEventListener("change", showComments);
  document.addEventListener("filled", showComments);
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
