// The worktree's tree, and a viewer for one file.

import { make } from "../api.js";
import { draw, redraw } from "./redrawing.js";

export function start(session, panel) {
  const parts = `/parts/sessions/${session}`;
  const tree = make("div", { className: "folders" });
  const viewer = make("div", { className: "viewer" }, make("p", { className: "overview quiet" }, "Choose a file."));
  const unfolded = new Set();
  let shown = null;

  const loadTree = () => draw(tree, `${parts}/folder`);
  const loadFile = () => shown && draw(viewer, `${parts}/file?${new URLSearchParams(shown)}`);

  async function open({ path, mentioned, line }) {
    shown = { path, mentioned, source: Boolean(line) };
    const row = (await loadFile()).querySelector(`[aria-label="Comment on line ${Number(line)}"]`)?.closest("tr");
    row?.classList.add("found");
    row?.scrollIntoView({ block: "center" });
  }

  viewer.addEventListener("click", ({ target }) => {
    if (!target.hasAttribute("data-shows-source")) return;
    shown.source = !shown.source;
    loadFile().then((body) => body.querySelector("[data-shows-source]")?.focus());
  });
  // The folders that were open are opened again as the tree is drawn afresh.
  tree.addEventListener("toggle", ({ target }) => unfolded[target.open ? "add" : "delete"](target.dataset.folder), true);
  tree.addEventListener("filled", ({ target }) => {
    for (const folder of target.querySelectorAll("[data-folder]")) folder.open = unfolded.has(folder.dataset.folder);
  });
  panel.append(tree, viewer);
  loadTree();
  return { open, reload: () => Promise.all([redraw(tree, loadTree), redraw(viewer, loadFile)]) };
}
