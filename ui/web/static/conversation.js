// Follows one session. The gateway renders, and this places the fragments.

import { startActions } from "./actions.js";
import { api, byId, complain, forgetBeingOffline } from "./api.js";
import { countOthers, tell } from "./attention.js";
import { startComments } from "./comments.js";
import { startComposer } from "./composer.js";
import { connect, listen } from "./connection.js";
import { showProposals, startInbox } from "./inbox.js";
import { goToTheCitedTurn } from "./landing.js";
import { sources } from "./palette.js";
import { patch, refresh } from "./patch.js";
import { startPickers } from "./pickers.js";
import { follow, inPlace, keepUp, resume } from "./scrolling.js";
import { startSide } from "./side.js";

const [METER_MILLISECONDS, PROPOSALS_MILLISECONDS] = [300, 2000];
const { session } = byId("scroller").dataset;
const parts = `/parts/sessions/${session}`;
let [previous, meterTimer, awaitsEarlier, hasFoundItself] = [{}, null, false, false];

function place({ fragments, order }) {
  for (const fragment of fragments) patch(...fragment);
  const turns = byId("turns");
  const wanted = order.map((id) => byId(`turn-${id}`));
  // Turns that only an earlier connection sent stay at the top.
  let next = [...turns.children].find((turn) => wanted.includes(turn));
  for (const turn of wanted) {
    if (turn === next) next = next.nextElementSibling;
    else turns.insertBefore(turn, next);
  }
}

function show(frame, isFirst) {
  const { busy, locked, news, spent, question } = frame;
  if (isFirst && awaitsEarlier) inPlace(() => place(frame));
  else place(frame);
  awaitsEarlier &&= !isFirst;
  document.body.classList.add("loaded");
  document.body.classList.toggle("at-rest", !busy && !locked);
  byId("offline").hidden = true;
  byId("steer").hidden = byId("stop").hidden = !busy || locked || Boolean(document.querySelector(".asking [data-request=recover]"));
  byId("send").disabled = locked;
  byId("composer").classList.toggle("locked", locked);
  byId("prompt").placeholder = placeholder(frame);
  composer.answers(question);
  side.tell(frame, previous);
  tell(frame);
  if (news?.kind === "waiting" && news.id !== previous.news?.id) resume();
  if (!previous.fragments) goToTheCitedTurn();
  keepUp();
  if (isFirst) {
    forgetBeingOffline();
    showSettings();
    api("warm-up", { session }).catch(() => {});
  }
  if (!busy && busy !== previous.busy) setTimeout(showProposals, PROPOSALS_MILLISECONDS);
  if (isFirst || news?.id !== previous.news?.id) showSessions();
  if (spent !== previous.spent || busy !== previous.busy) showMeter();
  previous = frame;
}

function placeholder({ locked, question, busy }) {
  if (locked) return "Read-only for now";
  if (question) return "Answer the question";
  return busy ? "Queue a prompt, or steer this turn" : "Ask for a change";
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

const showSessions = startInbox({
  current: session,
  query: () => ({ beside: session }),
  onShown({ length }) {
    countOthers(length);
    if (!hasFoundItself) byId("sessions").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    hasFoundItself = true;
  },
});
const side = startSide(session);
listen({ onFrame: show, onLost: () => (byId("offline").hidden = false) });
addEventListener("hashchange", () => location.reload());
const composer = startComposer(session, { onSent: follow, onCommand: showSettings });
startComments(composer.attachments);
startPickers(session, composer.run);
startActions(session, (name, answer) => {
  if (name === "fork" || name === "keep") return location.assign(`/sessions/${answer.id}`);
  if (name === "rewind" && answer.draft) composer.begin(answer.draft);
  if (name === "target") side.reload();
  if (name !== "undo" && name !== "redo") follow();
  if (["trust", "prepare", "relocate", "adopt", "command", "answer-approval"].includes(name)) showSettings();
  else showMeter();
});
sources.splice(-1, 0, async () => {
  const commands = await api("complete", { text: "/", session });
  // The palette lists these as buttons, which it confirms. As slash commands, a second Enter would run them.
  const confirmed = [...document.querySelectorAll("[data-consequence], [data-command]")].map(({ dataset }) => `/${dataset.command ?? dataset.request}`);
  const others = commands.filter(({ text }) => !confirmed.includes(text));
  const entry = (label, line, detail) => ({ label, detail, run: () => composer.startCommand(`${line} `) });
  return [entry("Rename the session", "/session title"), ...others.map(({ text, description }) => entry(text, text, description))];
});
byId("earlier").addEventListener("click", ({ target }) => {
  if (!target.dataset.turns) return;
  awaitsEarlier = true;
  follow(false);
  connect(target.dataset.turns);
});
