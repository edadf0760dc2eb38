// The model, agent, mode, approval and effort pickers. Each is the palette with one list, and ends in a slash command.

import { api, byId } from "./api.js";
import { choose } from "./palette.js";

export function startPickers(session, run) {
  const isPresent = (line) => [...byId("settings").children].some(({ value }) => value === line);
  const entry = (label, line, detail) => ({ label, detail: isPresent(line) ? `✓ in use${detail ? ` · ${detail}` : ""}` : detail, run: () => run(line) });
  const routing = () => ("canRoute" in byId("settings").dataset ? [entry("Route each prompt", "/route auto")] : []);

  async function models() {
    const { backend, url } = byId("settings").dataset;
    return (await api("models", { backend, base_url: url })).map((name) => entry(name, `/model ${name}`));
  }

  async function choices(command) {
    const found = await api("complete", { text: `/${command} `, session });
    return found.map(({ text, description }) => entry(text.split(" ")[1], text, description));
  }

  async function policies() {
    const found = await api("complete", { text: "/approvals ", session });
    return found.map(({ text, description }) => entry(description, text));
  }

  document.addEventListener("click", ({ target }) => {
    const what = target.closest("[data-pick]")?.dataset.pick;
    if (what === "model") choose("Find a model", [routing, models], (name) => entry(name, `/model ${name}`, "as typed"));
    else if (what === "approvals") choose("How much may run without asking?", [policies]);
    else if (what) choose(`Choose the ${what}`, [() => choices(what)]);
  });
}
