// A list of choices that is driven from a text field, which keeps the focus.

import { make } from "./api.js";

export class Listbox {
  items = [];
  position = 0;
  // Whether the user has moved in it. Until then, Enter may mean something else.
  moved = false;

  constructor(field, list) {
    Object.assign(this, { field, list });
    list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  // Each item is { label, detail, choose }.
  show(items) {
    Object.assign(this, { items, moved: false });
    this.list.replaceChildren(
      ...items.map(({ label, detail, choose }, index) => {
        const parts = [make("span", {}, label), make("span", { className: "quiet" }, detail ?? "")];
        return make("div", { id: `${this.list.id}-${index}`, role: "option", onclick: choose }, ...parts);
      }),
    );
    this.list.hidden = !items.length;
    if (this.field.role === "combobox") this.field.ariaExpanded = String(!this.list.hidden);
    this.#select(0);
  }

  // Returns whether the list handled the key. Where choosing does more than complete a text, Tab only moves.
  handle(event, { enterChooses = this.moved, tabMoves = false } = {}) {
    const isMovingTab = tabMoves && event.key === "Tab";
    const step = isMovingTab ? (event.shiftKey ? -1 : 1) : { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!this.items.length || (event.shiftKey && !isMovingTab) || event.isComposing) return false;
    if (step) {
      this.moved = true;
      this.#select((this.position + step + this.items.length) % this.items.length);
    } else if (event.key === "Tab" || (event.key === "Enter" && enterChooses)) this.items[this.position].choose();
    else if (event.key === "Escape" && !this.list.closest("dialog")) this.show([]);
    else return false;
    event.preventDefault();
    return true;
  }

  #select(position) {
    this.position = position;
    [...this.list.children].forEach((option, index) => (option.ariaSelected = String(index === position)));
    const option = this.list.children[position];
    if (option) this.field.setAttribute("aria-activedescendant", option.id);
    else this.field.removeAttribute("aria-activedescendant");
    option?.scrollIntoView({ block: "nearest" });
  }
}
