// Highlight the matched words in the section that a search result opens.
"use strict";
{
  /** Return a range for each occurrence of one of `words` in the text under `root`. */
  function findWordRanges(root, words) {
    const ranges = [];
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const node = walker.currentNode;
      if (node.parentElement.closest(".math")) continue;
      const text = node.data.toLowerCase();
      for (const word of words) {
        for (let start = text.indexOf(word); start >= 0; start = text.indexOf(word, start + 1)) {
          const end = start + word.length;
          const adjacentCharacters = (text[start - 1] ?? "") + (text[end] ?? "");
          if (/^[a-z\d]/.test(word) && /[a-z\d]/.test(adjacentCharacters)) continue;
          const bounds = { startOffset: start, endOffset: end };
          ranges.push(new StaticRange({ startContainer: node, endContainer: node, ...bounds }));
        }
      }
    }
    return ranges;
  }

  const words = consumeUrlParameter("highlight")?.split(" ").filter(Boolean);
  layoutReady.then(() => {
    const section = getFragmentTarget()?.closest("section, dl");
    if (!words || !section) return;
    const ranges = findWordRanges(section, words);
    CSS.highlights?.set("search-match", new Highlight(...ranges));
    const foldedCells = ranges.map((range) => range.startContainer.parentElement.closest("details"));
    if (foldedCells.every(Boolean)) foldedCells[0]?.setAttribute("open", "");
  });
}
