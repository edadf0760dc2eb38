// The conversation follows its end only while the reader is there.

import { byId } from "./api.js";

const NEAR_THE_END_PIXELS = 60;
const CARD_MARGIN_PIXELS = 8;
const scroller = byId("scroller");
// Opening a fold pauses the following, or what was opened would slide away.
let [following, paused, lastTop] = [true, false, 0];
let held = null;

export function follow(wanted = true) {
  [following, paused, held] = [wanted, false, null];
  keepUp();
}

export const resume = () => held || follow(following);

// Diffs load late and move everything, so the element is kept in view until the reader does something.
export function holdInView(element) {
  [following, held] = [false, element];
  keepUp();
}

export function keepUp() {
  if (held) held.scrollIntoView({ block: held.matches(".turn") ? "start" : "center" });
  else if (following && !paused) lastTop = scroller.scrollTop = placeToFollow();
  byId("latest").classList.toggle("offered", distance() > NEAR_THE_END_PIXELS);
}

const waitingCard = () => scroller.querySelector(".asking [data-request]")?.closest(".asking");

// Prompts that are queued below a card must not push it out of view.
function placeToFollow() {
  const end = scroller.scrollHeight - scroller.clientHeight;
  const card = waitingCard();
  return card ? Math.min(end, card.offsetTop - CARD_MARGIN_PIXELS) : end;
}

// Runs a change that adds to the top, and keeps what was being read where it was.
export function inPlace(change) {
  const below = scroller.scrollHeight - scroller.scrollTop;
  change();
  scroller.scrollTop = scroller.scrollHeight - below;
}

const distance = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

scroller.addEventListener("scroll", () => {
  const nearTheEnd = !held && distance() < NEAR_THE_END_PIXELS;
  // Only scrolling up stops the following. Text that arrives and moves the end away does not.
  if (nearTheEnd || scroller.scrollTop < lastTop - 1) [following, paused] = [nearTheEnd, false];
  lastTop = scroller.scrollTop;
  byId("latest").classList.toggle("offered", distance() > NEAR_THE_END_PIXELS);
});
scroller.addEventListener("click", ({ target }) => target.closest("summary, .lines") && (paused = true));
for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, () => (held = null), { passive: true });
byId("latest").addEventListener("click", () => {
  follow();
  // Never focus a button, which the next space or Enter would press.
  const card = waitingCard() ?? document.querySelector("footer .asking");
  (card?.querySelector("input") ?? card?.querySelector(".about") ?? byId("prompt")).focus();
});
const sizes = new ResizeObserver(keepUp);
for (const element of [byId("turns"), byId("conflict"), scroller]) sizes.observe(element);
