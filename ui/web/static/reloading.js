// Buttons that send one request, and then show the page afresh.

import { api, attempt } from "./api.js";
import { confirmFirst } from "./confirmation.js";

for (const button of document.querySelectorAll("[data-reloading]")) {
  const send = () => api(button.dataset.reloading, JSON.parse(button.dataset.fields)).then(() => location.reload());
  const { asksFirst } = button.dataset;
  button.addEventListener("click", () => (asksFirst ? confirmFirst(button.ariaLabel, asksFirst, () => attempt(button, send)) : attempt(button, send)));
}
