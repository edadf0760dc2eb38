// Asks before something that is hard to reverse. Cancel has the focus, so a second Enter does nothing.

import { byId } from "./api.js";
import { disarm } from "./arming.js";

export function confirmFirst(label, consequence, action) {
  const confirmation = byId("confirmation");
  const goAhead = confirmation.querySelector("[data-confirms]");
  confirmation.querySelector("h2").textContent = `${label}?`;
  confirmation.querySelector("p").textContent = `${consequence}.`;
  goAhead.textContent = label;
  goAhead.onclick = () => {
    confirmation.close();
    action();
  };
  disarm(goAhead);
  confirmation.showModal();
}
