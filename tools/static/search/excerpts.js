// Select and render the text that a search result shows. All text is inserted as text nodes.
"use strict";

const EXCERPT_LENGTH = { chinese: 100, english: 220 };
const LEADING_CONTEXT_FRACTION = 0.4;

/** Return the `{start, end, terms}` spans of `text` that match `terms`, merging overlaps. */
function findMatches(text, terms) {
  const matches = [];
  for (const { term, start, end } of extractTokens(text)) {
    if (!terms.has(term)) continue;
    if (!matches.length || start > matches.at(-1).end) matches.push({ start, end, terms: [] });
    matches.at(-1).end = Math.max(matches.at(-1).end, end);
    matches.at(-1).terms.push(term);
  }
  return matches;
}

/** Return `offset`, moved back to the start of the formula or English word that contains it. */
function alignOffset(text, offset) {
  for (const { 0: atom, index } of text.matchAll(/\\\(.*?\\\)|[\w'-]+/g)) {
    if (index < offset && offset < index + atom.length) return index;
  }
  return offset;
}

/** Return the first passage of `text` that contains the most of `terms`. */
function selectExcerpt(text, terms) {
  const length = EXCERPT_LENGTH[/[\u3400-\u9fff]/.test(text) ? "chinese" : "english"];
  const contextLength = length * LEADING_CONTEXT_FRACTION;
  const matches = findMatches(text, terms);
  let best = { offset: 0, termCount: 0 };
  for (const { start } of matches) {
    const following = matches.filter(
      (match) => match.start >= start && match.end <= start + length - contextLength,
    );
    const termCount = new Set(following.flatMap((match) => match.terms)).size;
    if (termCount > best.termCount) best = { offset: start, termCount };
  }
  // Start with a whole sentence if one starts shortly before the match.
  const earliest = alignOffset(text, Math.max(0, best.offset - contextLength));
  const sentenceEnd = earliest > 0 && /[.?!] |[。？！]/.exec(text.slice(earliest, best.offset));
  const start = sentenceEnd
    ? alignOffset(text, earliest + sentenceEnd.index + sentenceEnd[0].length)
    : earliest;
  const end = alignOffset(text, start + length);
  const prefix = start > 0 && !sentenceEnd ? "…" : "";
  const excerpt = text.slice(start, end).trim();
  return prefix + excerpt + (end < text.length && !/[.?!。？！]$/.test(excerpt) ? "…" : "");
}

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** Return nodes for `text`, with `terms` in `<mark>` elements and formulas in `.math` spans. */
function renderText(text, terms) {
  const spans = [
    ...findMatches(text, terms).map(({ start, end }) => [start, end, "mark", ""]),
    ...[...text.matchAll(FORMULA_PATTERN)].map(({ 0: formula, index }) => [
      index,
      index + formula.length,
      "span",
      "math",
    ]),
  ].sort(([a], [b]) => a - b);
  const nodes = [];
  let offset = 0;
  for (const [start, end, tag, className] of spans) {
    nodes.push(text.slice(offset, start), createElement(tag, className, text.slice(start, end)));
    offset = end;
  }
  return [...nodes, text.slice(offset)];
}
