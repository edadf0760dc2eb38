// Telling someone who is not looking: the tab's title, a screen reader, a notification.

import { byId } from "./api.js";

const MARKS = { waiting: "● ", working: "… ", done: "✓ ", stopped: "✗ " };
let [known, latest, isUnseen] = [undefined, null, false];

export function tell(frame) {
  const { title, news } = (latest = frame);
  // What had already happened when the page opened is not announced.
  if (news && known !== undefined && news.id !== known) {
    byId("announcer").textContent = news.headline;
    isUnseen = !document.hasFocus();
    if (isUnseen && news.kind !== "working" && localStorage.notify) {
      new Notification(title, { body: news.detail || news.headline, tag: location.pathname }).onclick = () => window.focus();
    }
  }
  known = news?.id ?? null;
  showTitle();
}

function showTitle() {
  const kind = latest.news?.kind;
  const mark = kind === "waiting" || kind === "working" || isUnseen ? (MARKS[kind] ?? "") : "";
  document.title = `${mark}${latest.title} · TinyHarness`;
}

window.addEventListener("focus", () => {
  isUnseen = false;
  if (latest) showTitle();
});
