// Requests to the gateway. A refusal becomes an Error with the supervisor's own sentence.

export async function fetchText(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("TinyHarness does not answer. If it has stopped, run `tinyharness`.");
  });
  if (!response.ok) throw Object.assign(new Error(), (await response.json()).error);
  return response.text();
}

export async function api(name, fields) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
  return JSON.parse(await fetchText(`/api/${name}`, options));
}

// Runs what a button does: once at a time, with any refusal shown in #problem.
export async function attempt(button, action, wayOn = () => {}) {
  if (button.ariaBusy) return;
  const problem = document.getElementById("problem");
  problem.textContent = "";
  button.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    problem.replaceChildren(error.message, wayOn(error) ?? "");
  } finally {
    button.ariaBusy = null;
  }
}
