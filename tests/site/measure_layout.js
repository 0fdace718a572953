// Evaluated by test_layout.py in a typeset page whose folded cells are open.
() => {
  const selectAll = (selector) => [...document.querySelectorAll(`.bd-article :is(${selector})`)];
  const getBox = (element) => element.getBoundingClientRect();
  const summarize = (element) => element.textContent.trim().replace(/\s+/g, " ").slice(0, 70);

  /** Return whether `element` clips content horizontally. */
  const isClipping = (element) =>
    element.scrollWidth > element.clientWidth + 1 &&
    getComputedStyle(element).overflowX !== "visible" &&
    !element.closest("mjx-assistive-mml");
  const containsClipping = (root) => [root, ...root.querySelectorAll("mjx-container")].some(isClipping);
  const hasScrollHint = (element) => getComputedStyle(element, "::before").content.includes("→");

  /** Return the box of `text.data.slice(start, end)` on each line that it occupies. */
  function getTextBoxes(text, start, end) {
    const range = new Range();
    range.setStart(text, start);
    range.setEnd(text, end);
    return [...range.getClientRects()].filter(({ width }) => width > 0);
  }

  /** Yield `{text, match, boxes}` for each match of `pattern` in the prose under `root`. */
  function* findText(root, pattern) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const text = walker.currentNode;
      if (text.parentElement.closest(".math, pre, style")) continue;
      for (const match of text.data.matchAll(pattern)) {
        yield { text, match, boxes: getTextBoxes(text, match.index, match.index + match[0].length) };
      }
    }
  }

  function startsLineWithPunctuation(paragraph) {
    const left = getBox(paragraph).left + parseFloat(getComputedStyle(paragraph).paddingLeft);
    return [...findText(paragraph, /[。，、；：！？）]|[.,;:](?!\S)/g)].some(
      ({ boxes }) => boxes.length && boxes[0].left < left + 1,
    );
  }

  function isNumberHidden(number) {
    const { left, right } = getBox(number);
    const bounds = getBox(number.closest("div.math") ?? number.closest("section"));
    return right === left || left < bounds.left - 1 || right > bounds.right + 1;
  }

  const countLines = (boxes) => new Set(boxes.map(({ top }) => Math.round(top))).size;
  const splitsNumber = (cell) =>
    [...findText(cell, /\d[\d.,]*(e[-+]\d+)?/g)].some(({ boxes }) => countLines(boxes) > 1);
  const hasNarrowChinese = (cell) =>
    [...findText(cell, /[\u3400-\u9fff]{2,}/g)].some(
      ({ match, boxes }) => countLines(boxes) === match[0].length && cell.clientWidth < 64,
    );
  const lacksPadding = (cell) => parseFloat(getComputedStyle(cell).paddingLeft) < 4;

  /** Return whether a column of `table` holds only numbers that do not end at the same offset. */
  function hasMisalignedNumbers(table) {
    const columns = Map.groupBy(table.querySelectorAll("td"), (cell) => Math.round(getBox(cell).left));
    return [...columns.values()].some((cells) => {
      if (!cells.every((cell) => /^-?[\d.,]+(e[-+]\d+)?$/.test(cell.textContent.trim()))) return false;
      const ends = cells.map((cell) => [...findText(cell, /\S+/g)].at(-1).boxes.at(-1).right);
      return Math.max(...ends) - Math.min(...ends) > 1;
    });
  }

  const list = (selector, predicate) => selectAll(selector).filter(predicate).map(summarize);
  return {
    page_width: document.documentElement.scrollWidth,
    formula_count: selectAll("div.math").length,
    scrolling_formulas: list("div.math", containsClipping),
    clipped_inline_formulas: list("span.math", (span) => {
      const formula = getBox(span.querySelector("mjx-math"));
      return formula.width > getBox(span).width + 2;
    }),
    hidden_equation_numbers: list(".equation-number, mjx-labels mjx-mtd", isNumberHidden),
    scrolling_code: list("pre", isClipping),
    scrolling_messages: list(".output.stream pre", isClipping),
    scrollers_without_hint: list("div, pre", (element) => isClipping(element) && !hasScrollHint(element)),
    split_numbers: list("td, th", splitsNumber),
    narrow_chinese_cells: list("td, th", hasNarrowChinese),
    unpadded_cells: list("td, th", lacksPadding),
    misaligned_tables: list("table", hasMisalignedNumbers),
    leading_punctuation: list("p", startsLineWithPunctuation),
  };
}
