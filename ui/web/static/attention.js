// Telling someone who is not looking: the tab's title, a screen reader, a notification.

import { api, byId } from "./api.js";
import { notify } from "./inbox.js";

const MARKS = { waiting: "● ", working: "… ", done: "✓ ", stopped: "✗ " };
const { session } = byId("scroller").dataset;
let [known, latest, isUnseen, others] = [undefined, null, false, 0];

export function tell(frame) {
  const { title, news } = (latest = frame);
  // What had already happened when the page opened is not announced.
  if (news && known !== undefined && news.id !== known) {
    byId("announcer").textContent = news.headline;
    isUnseen = !document.hasFocus();
    if (isUnseen && news.kind !== "working") notify(session, title, news.detail || news.headline);
  }
  known = news?.id ?? null;
  showTitle();
  markAsRead();
}

// How many other sessions need the user.
export function countOthers(count) {
  others = count;
  if (latest) showTitle();
}

function showTitle() {
  const kind = latest.news?.kind;
  const mark = kind === "waiting" || kind === "working" || isUnseen ? (MARKS[kind] ?? "") : "";
  document.title = `${others ? `(${others}) ` : ""}${mark}${latest.title} · TinyHarness`;
}

function markAsRead() {
  if (latest?.unread && !document.hidden) api("mark", { sessions: [session], unread: false }).catch(() => {});
}

document.addEventListener("visibilitychange", markAsRead);
window.addEventListener("focus", () => {
  isUnseen = false;
  if (latest) showTitle();
});
