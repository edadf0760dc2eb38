// The prompt box: drafts, history, pasting and sending.

import { api, attempt, byId } from "./api.js";
import { Attachments } from "./attachments.js";
import { startCommands } from "./commands.js";
import { isCommand, startCompletion } from "./completion.js";

const [FOLDED_LINES, FOLDED_CHARACTERS] = [15, 2000];
const [form, prompt, send, result] = ["composer", "prompt", "send", "command-result"].map(byId);

export function startComposer(session, { onSent, onCommand }) {
  const storageKey = `draft-${session}`;
  // The key stays with the draft, so sending it again after a lost answer starts no second turn.
  let draft = JSON.parse(localStorage.getItem(storageKey));
  let recalled = null;
  const attachments = new Attachments(session, remember);
  const command = startCommands(session, onCommand);
  const completion = startCompletion(session, prompt, changed);

  function remember() {
    draft = { text: prompt.value, key: crypto.randomUUID() };
    if ((draft.text || attachments.items.length) && !/^\/auth\b/i.test(draft.text)) localStorage.setItem(storageKey, JSON.stringify(draft));
    else localStorage.removeItem(storageKey);
  }

  function changed() {
    recalled = null;
    remember();
    completion.suggest();
  }

  function write(text) {
    prompt.value = text;
    changed();
  }

  // Only from an empty box, so that the arrows never replace what was typed.
  function recall(step) {
    const said = [...document.querySelectorAll(".turn > [data-said], .turn > details [data-said]")];
    const position = (recalled ?? said.length) + step;
    if ((prompt.value && recalled === null) || position < 0 || position > said.length) return false;
    prompt.value = said[position]?.textContent ?? "";
    remember();
    recalled = position < said.length ? position : null;
    return true;
  }

  async function submit(steer) {
    await attachments.loaded;
    const [{ text, key }, items] = [draft, attachments.items];
    result.hidden = true;
    if (isCommand(text)) {
      const handedBack = await command(text);
      onSent();
      if (handedBack) return write(handedBack + (prompt.value === text ? "" : prompt.value));
    } else {
      const whole = [text, ...items.map((item) => item.text)].filter(Boolean).join("\n\n");
      const images = items.filter(({ data }) => data).map(({ mimeType, data }) => ({ mimeType, data }));
      await api("send", { session, prompt: whole, key, steer, images });
      attachments.replace(attachments.items.filter((item) => !items.includes(item)));
      for (const mark of document.querySelectorAll(".commented")) mark.remove();
      onSent();
    }
    if (prompt.value === text) write("");
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const hasContent = prompt.value.trim() || attachments.items.length;
    if (hasContent && !send.disabled) attempt(send, () => submit(event.submitter?.id === "steer"));
  });
  prompt.addEventListener("input", changed);
  prompt.addEventListener("keydown", (event) => {
    if (completion.handle(event) || event.shiftKey || event.isComposing) return;
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.key === "Escape") result.hidden = true;
    else if (event.key === "Enter") form.requestSubmit((event.ctrlKey || event.metaKey) && !byId("steer").hidden ? byId("steer") : send);
    else if (!step || !recall(step)) return;
    event.preventDefault();
  });
  prompt.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text/plain").replaceAll("\r\n", "\n");
    const lines = text.trimEnd().split("\n").length;
    const isLong = lines > FOLDED_LINES || text.length > FOLDED_CHARACTERS;
    if (isLong) attachments.add({ label: `Pasted text, ${lines > 1 ? `${lines} lines` : `${text.length} characters`}`, text });
    else if (!text && event.clipboardData.files.length) attachments.addImages([...event.clipboardData.files]);
    else return;
    event.preventDefault();
  });
  for (const name of ["dragover", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      attachments.addImages([...event.dataTransfer.files]);
    });
  }
  byId("attach").addEventListener("click", () => byId("files").click());
  byId("files").addEventListener("change", ({ target }) => {
    attachments.addImages([...target.files]);
    target.value = "";
  });

  const offered = new URLSearchParams(location.hash.slice(1)).get("prompt");
  if (offered) history.replaceState(null, "", location.pathname);
  if (draft) prompt.value = draft.text;
  else write(offered ?? "");
  prompt.focus();

  return {
    attachments,
    run: (line) => attempt(form, () => api("command", { session, line }).then(onCommand)),
    begin(text) {
      write(text + prompt.value);
      prompt.focus();
    },
  };
}
