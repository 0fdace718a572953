// Keep the reading position when the language changes.
//
// Translations have the same headings and code cells, which divide a page into segments. A position
// is one number: the index of a segment, plus the fraction of its blocks that lie above the
// viewport. If a segment has more paragraphs in one language, the fraction maps proportionally.
"use strict";
{
  const SEGMENT_START_SELECTOR = "h1, h2, h3, h4, div.cell, dl.py > dt";
  const BLOCK_SELECTOR = `${SEGMENT_START_SELECTOR}, p, tr, pre, img, .equation, div.math, .film`;
  const READING_LINE_PX = 80; // just below the sticky header

  /** Return the article's outermost blocks, grouped into segments. */
  function getSegments() {
    const segments = [];
    for (const block of document.querySelectorAll(`.bd-article :is(${BLOCK_SELECTOR})`)) {
      if (block.parentElement.closest(BLOCK_SELECTOR)) continue;
      if (block.matches(SEGMENT_START_SELECTOR) || !segments.length) segments.push([]);
      segments.at(-1).push(block);
    }
    return segments;
  }

  /** Return the first block that extends below the reading line, and its position. */
  function getReadingPosition() {
    for (const [segmentIndex, blocks] of getSegments().entries()) {
      for (const [blockIndex, block] of blocks.entries()) {
        const { top, bottom, height } = block.getBoundingClientRect();
        if (bottom <= READING_LINE_PX) continue;
        const blockFraction = Math.max(READING_LINE_PX - top, 1) / height;
        return { block, position: segmentIndex + (blockIndex + blockFraction) / blocks.length };
      }
    }
  }

  function scrollToPosition(position) {
    const blocks = getSegments()[Math.floor(position)];
    if (!blocks) return;
    const blockPosition = (position % 1) * blocks.length;
    const { top, height } = blocks[Math.floor(blockPosition)].getBoundingClientRect();
    scrollBy(0, top + (blockPosition % 1) * height - READING_LINE_PX);
  }

  function updateSwitchUrl({ target }) {
    const link = target.closest(".btn-language-switch");
    if (!link) return;
    const parameters = new URLSearchParams(location.search); // holds the search page's query
    const reading = scrollY > 0 && getReadingPosition();
    if (reading) parameters.set("position", reading.position.toFixed(6));
    link.search = parameters;
    link.hash = (reading && reading.block.closest("section[id]")?.id) || "";
  }

  for (const type of ["click", "auxclick", "contextmenu"]) {
    document.addEventListener(type, updateSwitchUrl);
  }

  const initialPosition = consumeUrlParameter("position");
  layoutReady.then(() => {
    if (initialPosition !== null && canSetInitialScroll()) scrollToPosition(Number(initialPosition));
  });
}
