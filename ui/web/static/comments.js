// Comments on the lines of a diff. Each becomes an attachment of the next prompt.

import { make } from "./api.js";

const NUMBER = ".lines td > button";
const isRemoved = (number) => Boolean(number.closest(".removed"));
const codeAt = (number) => number.parentElement.nextElementSibling.nextElementSibling.textContent;

export function startComments(attachments) {
  // The open editors, by the id of the comment. A comment is an attachment from its first letter, so nothing loses it.
  const forms = new Map();

  function rowsAt({ path, line, code, isRemoved: wasRemoved }, within = document) {
    const numbers = within.querySelectorAll(`[data-path="${CSS.escape(path)}"] [aria-label="Comment on line ${line}"]`);
    return [...numbers].filter((found) => isRemoved(found) === wasRemoved && codeAt(found) === code).map((found) => found.closest("tr"));
  }

  // A comment is shown under its line in every diff and file that has that line.
  function showComments() {
    for (const row of document.querySelectorAll(".commented")) row.remove();
    for (const { place, text } of attachments.items.filter((item) => item.place && !forms.has(item.id))) {
      const comment = `For the next prompt: ${text.split("\n").slice(2).join("\n") || text}`;
      for (const row of rowsAt(place)) row.after(make("tr", { className: "commented" }, make("td", { colSpan: row.cells.length }, comment)));
    }
    forms.forEach(reopen);
  }

  // Puts an editor back into its part of the page, once that has been drawn afresh.
  function reopen({ form, place, part }) {
    const row = !form.isConnected && rowsAt(place, part)[0];
    if (!row) return;
    form.cells[0].colSpan = row.cells.length;
    row.after(form);
    if (document.activeElement === document.body) form.querySelector("textarea").focus();
  }

  function open(number) {
    const row = number.closest("tr");
    if (row.nextElementSibling?.matches(".comment")) return row.nextElementSibling.querySelector("textarea")?.focus();
    const place = { path: row.closest(".file").dataset.path, line: number.textContent, isRemoved: isRemoved(number), code: codeAt(number) };
    const [id, name] = [crypto.randomUUID(), `${place.path}:${place.line}`];
    const editor = make("textarea", { ariaLabel: `Comment on ${name}`, placeholder: "What should change here?", rows: 2, oninput: save });
    const cell = make("td", { colSpan: row.cells.length });
    const form = make("tr", { className: "comment" }, cell);
    forms.set(id, { form, place, part: row.closest("[role=tabpanel], .turn") });

    function save() {
      const comment = editor.value.trim();
      const where = place.isRemoved ? `${name} (a line that was removed)` : name;
      if (comment) attachments.add({ id, label: `Comment on ${name}`, text: `${where}\n> ${place.code}\n${comment}`, place });
      else attachments.remove([{ id }]);
    }

    function add() {
      forms.delete(id);
      form.remove();
      number.focus();
      save();
    }

    function close() {
      editor.value = "";
      add();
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
