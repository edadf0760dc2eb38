// Shows the turn that a link cites and, after a search, the words that were found in it.

import { byId } from "./api.js";
import { holdInView } from "./scrolling.js";

const STEM_LETTERS = 5;

export function goToTheCitedTurn() {
  const cited = byId(location.hash.slice(1));
  if (!cited?.matches(".turn")) return;
  cited.classList.add("cited");
  const words = new URLSearchParams(location.search).get("find")?.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  holdInView(bestMatch(cited, words.map((word) => word.slice(0, STEM_LETTERS))) ?? cited);
}

function bestMatch(turn, stems) {
  const texts = document.createTreeWalker(turn, NodeFilter.SHOW_TEXT);
  let [best, most] = [null, 0];
  while (texts.nextNode()) {
    const { data, parentElement } = texts.currentNode;
    const count = stems.filter((stem) => data.toLowerCase().includes(stem)).length;
    if (count > most && parentElement.checkVisibility()) [best, most] = [parentElement, count];
  }
  best?.classList.add("found");
  return best;
}
