// Requests to the gateway. A refusal becomes an Error with the supervisor's own sentence.

export const byId = (id) => document.getElementById(id);
export const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

// Sends a GET, or a POST if `fields` is given.
export async function ask(address, fields, signal) {
  const headers = { Authorization: `Bearer ${localStorage.pageKey}`, "Content-Type": "application/json" };
  const response = await fetch(address, { method: fields ? "POST" : "GET", headers, body: JSON.stringify(fields), signal }).catch((error) => {
    if (signal?.aborted) throw error;
    throw Object.assign(new Error("TinyHarness does not answer. If it has stopped, run `tinyharness`."), { code: "service_stopped" });
  });
  if (!response.ok) throw Object.assign(new Error(), (await response.json()).error);
  return response;
}

export async function api(name, fields = {}, signal = undefined) {
  return (await ask(`/api/${name}`, fields, signal)).json();
}

// The HTML pieces of one of the routes under /parts/, as they arrive.
export async function* pieces(address, fields) {
  const reader = (await ask(address, fields)).body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", read; !(read = await reader.read()).done; ) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      for (const line of lines) yield JSON.parse(line);
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

const OFFLINE = ["service_stopped", "service_unavailable"];
const repeats = new WeakMap();

const quoted = (text) => (text === "Settings" ? make("a", { href: "/setup" }, text) : make("code", {}, text));

// A problem is shown in the part of the page that holds the control, or else above the prompt.
const problemBeside = (control) => control.closest("[data-shows-problems]")?.querySelector(":scope > .problem") ?? byId("problem");

export function complain({ message, code }, wayOn = "", place = byId("problem")) {
  const earlier = repeats.get(place);
  const times = earlier?.message === message ? earlier.times + 1 : 1;
  repeats.set(place, { message, times });
  const parts = message.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? quoted(part) : part));
  place.replaceChildren(...parts, times > 1 ? ` (${times} times)` : "", wayOn);
  place.toggleAttribute("data-offline", OFFLINE.includes(code));
}

export function forgetBeingOffline() {
  for (const place of document.querySelectorAll("[data-offline]")) place.replaceChildren();
}

// Runs what a button does: once at a time, with any refusal shown beside it.
export async function attempt(button, action, wayOn = () => {}) {
  if (button.ariaBusy) return;
  const place = problemBeside(button);
  place.textContent = "";
  button.ariaBusy = "true";
  try {
    await action();
    repeats.delete(place);
  } catch (error) {
    if (error.name !== "AbortError") complain(error, wayOn(error), place);
  } finally {
    button.ariaBusy = null;
  }
}

// What the browser keeps as JSON. Each name ends in the version of its format.
export const recalled = (name) => JSON.parse(localStorage.getItem(name));
export const keep = (name, value) => localStorage.setItem(name, JSON.stringify(value));
