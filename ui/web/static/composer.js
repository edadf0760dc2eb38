// The prompt box: drafts, sending, and slash commands.

import { api, attempt } from "./api.js";

const form = document.getElementById("composer");
const prompt = document.getElementById("prompt");
const send = document.getElementById("send");
const completions = document.getElementById("completions");
const result = document.getElementById("command-result");

// A path such as /etc/hosts is a prompt, not a command.
const isCommand = (text) => /^\/[a-z-]*(\s|$)/i.test(text);

export function startComposer(session, { onSent, onCommand }) {
  const storageKey = `draft-${session}`;
  // The key stays with the draft, so sending it again after a lost answer starts no second turn.
  let draft = JSON.parse(localStorage.getItem(storageKey));

  function write(text) {
    prompt.value = text;
    remember();
  }

  function remember() {
    draft = { text: prompt.value, key: crypto.randomUUID() };
    if (draft.text) localStorage.setItem(storageKey, JSON.stringify(draft));
    else localStorage.removeItem(storageKey);
    suggest();
  }

  async function suggest() {
    const text = prompt.value;
    const found = isCommand(text) ? await api("complete", { text }).catch(() => []) : [];
    if (text !== prompt.value) return;
    completions.replaceChildren(...found.map(suggestion));
    completions.hidden = !found.length;
  }

  function suggestion({ text, description }) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: text });
    button.append(Object.assign(document.createElement("span"), { className: "quiet", textContent: description }));
    button.addEventListener("click", () => {
      write(`${text} `);
      prompt.focus();
    });
    return button;
  }

  async function submit(steer) {
    const { text, key } = draft;
    result.hidden = true;
    if (isCommand(text)) {
      result.textContent = (await api("command", { session, line: text })).text;
      result.hidden = false;
      onCommand();
    } else {
      await api("send", { session, prompt: text, key, steer });
      onSent();
    }
    if (prompt.value === text) write("");
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (prompt.value.trim() && !send.disabled) attempt(send, () => submit(event.submitter?.id === "steer"));
  });
  prompt.addEventListener("input", remember);
  prompt.addEventListener("keydown", (event) => {
    if (event.key === "Escape") completions.hidden = result.hidden = true;
    if (event.shiftKey || event.isComposing) return;
    if (event.key === "Enter") form.requestSubmit();
    else if (event.key === "Tab" && !completions.hidden) completions.firstChild.click();
    else return;
    event.preventDefault();
  });

  const offered = new URLSearchParams(location.hash.slice(1)).get("prompt");
  history.replaceState(null, "", location.pathname + location.search);
  if (draft) prompt.value = draft.text;
  else write(offered ?? "");
  prompt.focus();
}
