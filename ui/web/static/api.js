// Requests to the gateway. A refusal becomes an Error with the supervisor's own sentence.

export const byId = (id) => document.getElementById(id);
export const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

// Sends a GET, or a POST if `fields` is given.
export async function ask(address, fields) {
  const headers = { Authorization: `Bearer ${localStorage.pageKey}`, "Content-Type": "application/json" };
  const response = await fetch(address, { method: fields ? "POST" : "GET", headers, body: JSON.stringify(fields) }).catch(() => {
    throw new Error("TinyHarness does not answer. If it has stopped, run `tinyharness`.");
  });
  if (!response.ok) throw Object.assign(new Error(), (await response.json()).error);
  return response;
}

export async function api(name, fields = {}) {
  return (await ask(`/api/${name}`, fields)).json();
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

export function complain(error, wayOn = "") {
  const parts = error.message.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? make("code", {}, part) : part));
  byId("problem").replaceChildren(...parts, wayOn);
}

// Runs what a button does: once at a time, with any refusal shown in #problem.
export async function attempt(button, action, wayOn = () => {}) {
  if (button.ariaBusy) return;
  byId("problem").textContent = "";
  button.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    complain(error, wayOn(error));
  } finally {
    button.ariaBusy = null;
  }
}
