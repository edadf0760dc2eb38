// Keeps the list of sessions fresh, and tells of those that come to need the user.

import { byId, forgetBeingOffline } from "./api.js";
import { refresh } from "./patch.js";

const [REFRESH_MILLISECONDS, HIDDEN_MILLISECONDS] = [2000, 6000];

export function notify(session, title, body) {
  if (!localStorage.notify) return;
  // Each open tab tells of it, and the tag makes one notification of those.
  new Notification(title, { body, tag: session }).onclick = () => {
    window.focus();
    if (!location.pathname.endsWith(session)) window.open(`/sessions/${session}`);
  };
}

// `query` gives the list's parameters. `onShown` gets the sessions that need the user, other than `current`.
export function startInbox({ current, query, onShown }) {
  let [known, timer, latest] = [null, null, Promise.resolve()];

  function tell() {
    const needs = JSON.parse(byId("sessions").dataset.needs).filter(({ id }) => id !== current);
    const fresh = needs.filter(({ id, says }) => known && known.get(id) !== says);
    for (const { id, title, says } of document.hasFocus() ? [] : fresh) notify(id, title, says === "idle" ? "has answered" : says);
    known = new Map(needs.map(({ id, says }) => [id, says]));
    onShown(needs);
  }

  async function load() {
    clearTimeout(timer);
    try {
      await refresh(`/parts/sessions?${new URLSearchParams(query())}`);
      forgetBeingOffline();
      tell();
    } catch {
      // While the service is away, the list stays as it was.
    }
    timer = setTimeout(show, document.hidden ? HIDDEN_MILLISECONDS : REFRESH_MILLISECONDS);
  }

  // One at a time, so that an older answer never replaces a newer.
  const show = () => (latest = latest.then(load));
  if (byId("sessions").dataset.needs) tell();
  document.addEventListener("visibilitychange", show);
  return show;
}

export const showProposals = () => refresh("/parts/proposals").catch(() => {});
