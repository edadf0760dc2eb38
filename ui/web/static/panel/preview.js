// The session's servers, with their logs. A server's page is the model's code, so it is loaded only when asked for.

import { make } from "../api.js";
import { refresh } from "../patch.js";

const LOG_MILLISECONDS = 400;
// It has another port, and so another origin. The sandbox also keeps it from opening windows or leaving the page.
const ALLOWED = "allow-scripts allow-same-origin allow-forms";

export function start(session, panel) {
  const holder = make("div", { className: "framed" });
  let timer = null;

  function load() {
    timer = null;
    refresh(`/parts/sessions/${session}/preview`).catch(() => {}); // The page says so when it is offline.
  }

  panel.append(make("div", { id: "servers" }), holder);
  load();
  return {
    reload: () => (timer ??= setTimeout(load, LOG_MILLISECONDS)),
    open: (src) => holder.replaceChildren(make("iframe", { title: "Preview", sandbox: ALLOWED, src })),
  };
}
