import { refresh } from "./patch.js";

const REFRESH_MILLISECONDS = 2000;

function showTitle() {
  const waiting = document.querySelectorAll("#sessions a.waiting").length;
  document.title = `${waiting ? `● ${waiting} waiting · ` : ""}TinyHarness`;
}

showTitle();
// While the service is away the list just stays as it was.
setInterval(() => refresh("/parts/sessions").then(showTitle, () => {}), REFRESH_MILLISECONDS);
