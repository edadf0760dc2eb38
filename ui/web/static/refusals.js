// The buttons that a refusal offers, if there is a way past it. actions.js does what they say.

import { make } from "./api.js";

function button(label, dataset) {
  const made = make("button", { type: "button" }, label);
  Object.assign(made.dataset, dataset);
  return made;
}

const asking = (label, request, fields, more) => button(label, { request, fields: JSON.stringify(fields), ...more });

function offered(name, fields, { code, remedy }) {
  if (code === "conflict" && (name === "undo" || name === "redo") && !fields.skip_conflicts) {
    return [asking(name === "undo" ? "Undo the rest" : "Redo the rest", name, { ...fields, skip_conflicts: true })];
  }
  if (code === "conflict" && (name === "rewind" || name === "retry") && !fields.skip_conflicts) {
    return [asking("Rewind the rest", name, { ...fields, skip_conflicts: true })];
  }
  if (remedy === "resolve") {
    const what = name === "apply" || fields.uncommitted ? { uncommitted: true } : {};
    return [asking("Hand it to the agent", "update", { ...what, resolve: true }), asking("Resolve by hand", "update", { ...what, by_hand: true })];
  }
  if (remedy === "apply") return [asking("Apply instead", "apply", {})];
  if (code === "no_target") {
    return [button("Choose a branch", { panel: `/parts/sessions/${fields.session}/target`, title: "Choose a branch", form: "" })];
  }
  if (code === "conflict_markers") return [asking("Merge with the markers", "merge", { ...fields, allow_markers: true })];
  if (code === "would_lose_work" && name === "cleanup") {
    return [
      asking("Abandon", "abandon", {}, { asksFirst: "Save everything, and close the session" }),
      asking("Clean up anyway", "cleanup", { force: true }, { asksFirst: "What exists only in the worktree is deleted for good" }),
    ];
  }
  return [];
}

export function waysOn(name, fields, refusal) {
  const buttons = offered(name, fields, refusal);
  return buttons.length ? make("span", { className: "ways-on" }, ...buttons) : "";
}
