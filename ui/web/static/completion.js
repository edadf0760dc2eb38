// Completing a /command, or the @file before the caret.

import { api, byId } from "./api.js";
import { Listbox } from "./listbox.js";

// A path such as /etc/hosts is a prompt, not a command.
export const isCommand = (text) => /^(\/[a-z-]*(\s|$)|!)/i.test(text);

export function startCompletion(session, prompt, onChange) {
  const listbox = new Listbox(prompt, byId("completions"));

  function typed() {
    const before = prompt.value.slice(0, prompt.selectionEnd);
    return before.match(/(?<=^|\s)@\S*$/)?.[0] ?? (isCommand(prompt.value) ? before : "");
  }

  async function suggest() {
    const text = typed();
    const found = text ? await api("complete", { text, session }).catch(() => []) : [];
    if (text !== typed()) return;
    listbox.show(found.map((entry) => ({ label: entry.text, detail: entry.description, choose: () => accept(entry.text) })));
  }

  function accept(text) {
    prompt.setRangeText(`${text} `, prompt.selectionEnd - typed().length, prompt.selectionEnd, "end");
    listbox.show([]);
    onChange();
  }

  prompt.addEventListener("blur", () => listbox.show([]));
  return { suggest, handle: (event) => listbox.handle(event) };
}
