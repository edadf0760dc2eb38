// Keeps a click or a key that was meant for something else from deciding anything.
// Every button that sends a request is covered, so a new card needs no code here.

export const ARMING_MILLISECONDS = 500;
const CARD_PADDING_PIXELS = 12;
const DECIDING = "button:is([data-request], [data-reloading], [data-confirms], [name=answer])";
const timers = new WeakMap();

export const isArming = (button) => timers.has(button);

// A button is disabled until a person has had time to see it.
export function disarm(button) {
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(arm, ARMING_MILLISECONDS, button));
  button.disabled = true;
}

function arm(button) {
  if (timers.delete(button)) button.disabled = false;
}

// Presses a button without the delay, for a typed choice or a shortcut: those cannot hit it by accident.
export function press(control) {
  arm(control);
  control.click();
}

function disarmAllIn(element) {
  if (element.matches(DECIDING)) disarm(element);
  element.querySelectorAll(DECIDING).forEach(disarm);
}

function ignore(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// Whether the button and the start of its card are both scrolled into view.
function isInView(button, card) {
  const view = card.closest("#scroller").getBoundingClientRect();
  const startIsShown = card.getBoundingClientRect().top >= view.top - CARD_PADDING_PIXELS;
  return startIsShown && button.getBoundingClientRect().top < view.bottom;
}

function checkClick(event) {
  const control = event.target.closest(`${DECIDING}, #palette [role=option]`);
  if (!control) return;
  // The second click of a double click lands on whatever the first one put there.
  if (event.detail > 1) return ignore(event);
  const card = control.closest("#scroller .asking");
  if (!card || isInView(control, card)) return;
  ignore(event);
  card.scrollIntoView({ block: "nearest" });
  disarmAllIn(card);
}

// A key that is held down acts once. Shift Enter only makes new lines.
function checkKey(event) {
  const isEnter = event.key === "Enter" && !(event.shiftKey && event.target.matches("textarea"));
  if (event.repeat && isEnter) ignore(event);
}

addEventListener("click", checkClick, true);
addEventListener("keydown", checkKey, true);
document.addEventListener("visibilitychange", () => disarmAllIn(document.body));
new MutationObserver((changes) => {
  const added = changes.flatMap((change) => [...change.addedNodes]);
  added.filter((node) => node instanceof Element).forEach(disarmAllIn);
}).observe(document.body, { childList: true, subtree: true });
disarmAllIn(document.body);
