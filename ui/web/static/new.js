import { api, attempt } from "./api.js";

function start(button, repository) {
  attempt(button, async () => location.assign(`/sessions/${(await api("new", { repository })).id}`));
}

document.getElementById("new").addEventListener("submit", (event) => {
  event.preventDefault();
  start(event.submitter, document.getElementById("repository").value.trim());
});

for (const button of document.querySelectorAll("[data-repository]")) {
  button.addEventListener("click", () => start(button, button.dataset.repository));
}
