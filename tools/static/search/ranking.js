// Rank the sections of an index that tools/site/search.py wrote.
"use strict";

const MIN_PREFIX_LENGTH = 3;
const TITLE_PHRASE_BOOST = 2;
const PROSE_PHRASE_BOOST = 1.5;

/** Return `query` with spaces in place of its stop words, unless it has no other words. */
function removeStopWords(query, stopWords) {
  const chineseStopWords = stopWords.filter((word) => /[\u3400-\u9fff]/.test(word));
  const pattern = new RegExp(chineseStopWords.sort((a, b) => b.length - a.length).join("|"), "g");
  const remainder = query.replace(WORD_PATTERN, (word) =>
    stopWords.includes(word) ? " " : word.replace(pattern, " "),
  );
  return remainder.match(WORD_PATTERN) ? remainder : query;
}

/**
 * Return the tokens of `query`. Each lists its `units`, the offsets of the English word or of the
 * Chinese characters that it covers. A Chinese character is a token only if it is in no bigram.
 */
function parseQuery(query, stopWords) {
  const tokens = [...extractTokens(removeStopWords(query, stopWords))].map((token) => ({
    ...token,
    units: token.isChinese && token.term.length === 2 ? [token.start, token.end - 1] : [token.start],
  }));
  const bigramUnits = new Set(tokens.flatMap(({ units }) => (units.length === 2 ? units : [])));
  return tokens.filter(({ units }) => units.length === 2 || !bigramUnits.has(units[0]));
}

/** Return `[term]` if it is indexed, and otherwise the indexed terms that start with it. */
function expandTerm(term, postings) {
  if (Object.hasOwn(postings, term)) return [term];
  if (term.length < MIN_PREFIX_LENGTH) return [];
  return Object.keys(postings).filter((candidate) => candidate.startsWith(term));
}

function getPhraseBoost(section, query) {
  if (section.title.toLowerCase().includes(query)) return TITLE_PHRASE_BOOST;
  return section.prose.toLowerCase().includes(query) ? PROSE_PHRASE_BOOST : 1;
}

/**
 * Return `{section, terms, coverage, score}` for each section of `index` that matches any part of
 * `rawQuery`. `coverage` is the fraction of the query's units that the section contains.
 */
function scoreSections(index, rawQuery) {
  const query = rawQuery.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");
  const tokens = parseQuery(query, index.stop_words);
  const unitCount = new Set(tokens.flatMap(({ units }) => units)).size;
  const matches = new Map();
  for (const token of tokens) {
    for (const term of expandTerm(token.term, index.postings)) {
      for (const [sectionIndex, score] of index.postings[term]) {
        const match = matches.get(sectionIndex) ?? { score: 0, terms: new Set(), units: new Set() };
        matches.set(sectionIndex, match);
        match.score += score;
        match.terms.add(term);
        token.units.forEach((unit) => match.units.add(unit));
      }
    }
  }
  return [...matches].map(([sectionIndex, { score, terms, units }]) => {
    const section = index.sections[sectionIndex];
    const coverage = units.size / unitCount;
    return { section, terms, coverage, score: score * coverage * getPhraseBoost(section, query) };
  });
}
