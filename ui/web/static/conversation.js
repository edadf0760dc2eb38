// Follows one session. The gateway renders, and this places the fragments.

import { startActions } from "./actions.js";
import { api, byId, complain } from "./api.js";
import { tell } from "./attention.js";
import { startComments } from "./comments.js";
import { startComposer } from "./composer.js";
import { connect, listen } from "./connection.js";
import { sources } from "./palette.js";
import { patch, refresh } from "./patch.js";
import { startPickers } from "./pickers.js";
import { follow, inPlace, keepUp, resume } from "./scrolling.js";

const [METER_MILLISECONDS, LIST_MILLISECONDS] = [300, 3000];
const { session } = byId("scroller").dataset;
const parts = `/parts/sessions/${session}`;
let [previous, meterTimer, awaitsEarlier] = [{}, null, false];

function place(fragments) {
  const known = byId("turns").firstElementChild;
  const before = new Set(byId("turns").children);
  for (const fragment of fragments) patch(...fragment);
  // Earlier turns arrive last, like any other new one.
  const number = (turn) => Number(turn.id.split("-").pop());
  known?.before(...[...byId("turns").children].filter((turn) => !before.has(turn) && number(turn) < number(known)));
}

function show(frame, isFirst) {
  const { fragments, busy, locked, news, spent } = frame;
  if (isFirst && awaitsEarlier) inPlace(() => place(fragments));
  else place(fragments);
  awaitsEarlier &&= !isFirst;
  document.body.classList.add("loaded");
  document.body.classList.toggle("at-rest", !busy && !locked);
  byId("offline").hidden = true;
  byId("steer").hidden = byId("stop").hidden = !busy || locked || Boolean(document.querySelector(".asking [data-request=recover]"));
  byId("send").disabled = locked;
  byId("composer").classList.toggle("locked", locked);
  byId("prompt").placeholder = locked ? "Read-only for now" : busy ? "Queue a prompt, or steer this turn" : "Ask for a change";
  tell(frame);
  if (news?.kind === "waiting" && news.id !== previous.news?.id) resume();
  if (!previous.fragments) goToTheCitedTurn();
  keepUp();
  if (isFirst) showSettings();
  if (isFirst) api("warm-up", { session }).catch(() => {});
  if (isFirst || news?.id !== previous.news?.id) showSessions();
  if (spent !== previous.spent || busy !== previous.busy) showMeter();
  previous = frame;
}

function goToTheCitedTurn() {
  const cited = byId(location.hash.slice(1));
  if (!cited?.matches(".turn")) return;
  follow(false);
  cited.classList.add("cited");
  cited.scrollIntoView();
}

function showSettings() {
  refresh(`${parts}/settings`).catch((error) => byId("offline").hidden && complain(error));
  showMeter();
}

function showMeter() {
  meterTimer ??= setTimeout(() => {
    meterTimer = null;
    refresh(`${parts}/meter`).catch(() => {}); // The request for the settings shows the same error.
  }, METER_MILLISECONDS);
}

function showSessions() {
  if (!document.hidden && byId("sessions").checkVisibility()) refresh(`/parts/sessions?beside=${session}`).catch(() => {});
}

listen({ onFrame: show, onLost: () => (byId("offline").hidden = false) });
addEventListener("hashchange", () => location.reload());
setInterval(showSessions, LIST_MILLISECONDS);
const composer = startComposer(session, { onSent: follow, onCommand: showSettings });
startComments(composer.attachments);
startPickers(session, composer.run);
startActions(session, (name, answer) => {
  if (name === "fork" || name === "keep") return location.assign(`/sessions/${answer.id}`);
  if (name === "rewind" && answer.draft) composer.begin(answer.draft);
  if (name !== "undo" && name !== "redo") follow();
  if (["trust", "prepare", "relocate", "adopt", "command", "answer-approval"].includes(name)) showSettings();
  else showMeter();
});
sources.splice(-1, 0, async () => {
  const commands = await api("complete", { text: "/", session });
  // The palette lists these as buttons, which it confirms. As slash commands, a second Enter would run them.
  const confirmed = [...document.querySelectorAll("[data-consequence], [data-command]")].map(({ dataset }) => `/${dataset.command ?? dataset.request}`);
  const others = commands.filter(({ text }) => !confirmed.includes(text));
  return others.map(({ text, description }) => ({ label: text, detail: description, run: () => composer.begin(`${text} `) }));
});
byId("earlier").addEventListener("click", ({ target }) => {
  if (!target.dataset.turns) return;
  awaitsEarlier = true;
  follow(false);
  connect(target.dataset.turns);
});
