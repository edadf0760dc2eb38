import { fetchText } from "./api.js";
import { patch } from "./patch.js";

const REFRESH_MILLISECONDS = 2000;

setInterval(() => {
  // While the service is away the list just stays as it was.
  if (!document.hidden) fetchText("/parts/sessions").then(patch, () => {});
}, REFRESH_MILLISECONDS);
