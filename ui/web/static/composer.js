// The prompt box: drafts, history, pasting and sending.

import { api, attempt, byId, complain, keep, make, recalled } from "./api.js";
import { ARMING_MILLISECONDS } from "./arming.js";
import { Attachments } from "./attachments.js";
import { startCommands } from "./commands.js";
import { isCommand, startCompletion } from "./completion.js";

const [FOLDED_LINES, FOLDED_CHARACTERS] = [15, 2000];
const [form, prompt, send, result] = ["composer", "prompt", "send", "command-result"].map(byId);

export function startComposer(session, { onSent, onCommand }) {
  const storageKey = `draft-${session}`;
  // The key stays with the draft, so sending it again after a lost answer starts no second turn.
  let draft = recalled(storageKey);
  // What was in the box when a command from the palette took its place.
  let aside = draft?.aside ?? "";
  let [position, question] = [null, null];
  const attachments = new Attachments(session, remember);
  const command = startCommands(session, onCommand);
  const completion = startCompletion(session, prompt, changed);

  function remember() {
    draft = { text: prompt.value, key: crypto.randomUUID(), aside };
    const isSecret = /^\/auth\b/i.test(draft.text);
    if (isSecret ? aside : draft.text || attachments.items.length) keep(storageKey, isSecret ? { ...draft, text: aside, aside: "" } : draft);
    else localStorage.removeItem(storageKey);
  }

  function changed() {
    if (!prompt.value) [prompt.value, aside] = [aside, ""];
    // A draft that was begun before a question appeared is no answer to it.
    if (question && !prompt.value) question.hasOlderDraft = false;
    position = null;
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
    const next = (position ?? said.length) + step;
    if ((prompt.value && position === null) || next < 0 || next > said.length) return false;
    prompt.value = said[next]?.textContent ?? "";
    remember();
    position = next < said.length ? next : null;
    return true;
  }

  // What has been typed since the text was sent stays in the box.
  function takeOut(sent, handedBack = "") {
    if (prompt.value.startsWith(sent)) prompt.setRangeText(handedBack, 0, sent.length, "preserve");
    else prompt.value = handedBack + prompt.value;
    changed();
  }

  const joined = (text, items) => [text, ...items.map((item) => item.text)].filter(Boolean).join("\n\n");
  const pastes = () => attachments.items.filter(({ text, place }) => text && !place);
  const button = (label, action) => make("button", { type: "button", onclick: () => attempt(send, action, asAPrompt) }, label);
  const waysOn = (...buttons) => make("span", { className: "ways-on" }, ...buttons);
  const asAPrompt = ({ code }) => (code === "unknown_command" ? waysOn(button("Send it as a prompt", () => sendPrompt(false))) : "");

  async function runCommand(items) {
    const { text } = draft;
    const handedBack = await command(joined(text, items));
    attachments.remove(items);
    onSent();
    takeOut(text, handedBack);
  }

  async function sendPrompt(steer) {
    const { text, key } = draft;
    const images = attachments.items.filter(({ data }) => data).map(({ mimeType, data }) => ({ mimeType, data }));
    const isAnswer = question && !question.hasOlderDraft && text.trim() && !steer && !images.length;
    const items = isAnswer ? pastes() : attachments.items;
    if (isAnswer) await api("answer", { session, question: question.id, text: joined(text, items) });
    else await api("send", { session, prompt: joined(text, items), key, steer, images });
    attachments.remove(items);
    onSent();
    takeOut(text);
  }

  async function submit(steer) {
    await attachments.loaded;
    result.hidden = true;
    if (!isCommand(draft.text)) return sendPrompt(steer);
    if (!pastes().length || aside) return runCommand([]);
    const ways = [button("Run it with the pasted text", () => runCommand(pastes())), button("Run it without", () => runCommand([]))];
    complain({ message: "Is the pasted text part of this command?" }, waysOn(...ways));
  }

  // The page comes with Send disabled, since a click before this handler exists would be lost.
  send.disabled = false;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const hasContent = prompt.value.trim() || attachments.items.length;
    // A text that is sent as a question appears was not meant as its answer.
    const isTooSoon = question && performance.now() - question.since < ARMING_MILLISECONDS;
    if (hasContent && !isTooSoon && !send.disabled) attempt(send, () => submit(event.submitter?.id === "steer"), asAPrompt);
  });
  // A session has one draft, which all its tabs show.
  addEventListener("storage", ({ key }) => {
    if (key !== storageKey) return;
    draft = recalled(storageKey) ?? { text: "", key: crypto.randomUUID() };
    [prompt.value, aside] = [draft.text, draft.aside ?? ""];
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
    const isLong = (lines > FOLDED_LINES || text.length > FOLDED_CHARACTERS) && !isCommand(prompt.value);
    attachments.addImages([...event.clipboardData.files]);
    if (isLong) attachments.add({ label: `Pasted text, ${lines > 1 ? `${lines} lines` : `${text.length} characters`}`, text });
    if (isLong || !text) event.preventDefault();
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
    answers(id) {
      if (id !== question?.id) question = id && { id, since: performance.now(), hasOlderDraft: Boolean(prompt.value) };
    },
    begin(text) {
      write([text, prompt.value].filter(Boolean).join("\n\n"));
      prompt.focus();
    },
    startCommand(line) {
      aside ||= prompt.value;
      write(line);
      prompt.focus();
    },
  };
}
