// Runs a slash command, shows its result, and sends it again with the answer to whatever it asks.

import { attempt, byId } from "./api.js";
import { refresh } from "./patch.js";

export function startCommands(session, onDone) {
  const result = byId("command-result");
  let [line, answers] = ["", {}];

  async function send() {
    result.hidden = true;
    result.replaceChildren();
    await refresh("/parts/command", { session, line, answers });
    const { session: next, turn, gesture, draft } = result.dataset;
    if (next || gesture === "exit") location.assign(next ? `/sessions/${next}${turn && `#turn-${turn}`}` : "/");
    if (gesture === "clear") for (const turn of byId("turns").children) turn.hidden = !turn.querySelector(".working, .asking");
    const asked = result.querySelector("form");
    if (!asked) answers = {}; // Forget the answers, since one may be a key.
    (asked ? (asked.querySelector("input") ?? result) : byId("prompt")).focus();
    onDone();
    return draft || "";
  }

  result.addEventListener("submit", (event) => {
    event.preventDefault();
    answers[event.target.dataset.query] = new FormData(event.target, event.submitter).get("answer");
    attempt(result, send);
  });
  result.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    result.hidden = true;
    byId("prompt").focus();
  });

  return (typed) => {
    [line, answers] = [typed, {}];
    return send();
  };
}
