// Draws a part of the side panel afresh.

import { make } from "../api.js";
import { fill } from "../patch.js";

// Shows the part at `address` in the holder, from its top.
export async function draw(holder, address) {
  const body = make("div", { className: "diff", tabIndex: 0 });
  holder.replaceChildren(body);
  await fill(body, address);
  return body;
}

// Runs `drawing`, and keeps the reader's place.
export async function redraw(holder, drawing) {
  const top = holder.firstElementChild?.scrollTop;
  const body = await drawing();
  if (body && top) body.scrollTop ||= top;
}
