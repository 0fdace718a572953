// Tokenize text as `extract_terms` in tools/site/search.py does.
"use strict";

const WORD_PATTERN = /([\u3400-\u9fff]+)|(?:(?![\u3400-\u9fff])[\p{L}\p{N}])+/gu;
const FORMULA_PATTERN = /\\\(.*?\\\)/g;
const BRITISH_SUFFIX_PATTERN = /is(?=(?:e|ed|es|ers?|ing|ations?)$)/;
const stemmer = new PorterStemmer();

function stemWord(word) {
  const lowercase = word.toLowerCase();
  return stemmer.stemWord(lowercase.replace(BRITISH_SUFFIX_PATTERN, "iz")) || lowercase;
}

/**
 * Yield `{term, start, end, isChinese}` for each English word of `text`, and for each Chinese
 * character and character bigram. Formulas are skipped.
 */
function* extractTokens(text) {
  const prose = text.replace(FORMULA_PATTERN, (formula) => " ".repeat(formula.length));
  for (const { 0: word, 1: chinese, index } of prose.matchAll(WORD_PATTERN)) {
    if (!chinese) {
      yield { term: stemWord(word), start: index, end: index + word.length, isChinese: false };
      continue;
    }
    for (let start = index; start < index + word.length; start++) {
      for (let end = start + 1; end <= Math.min(start + 2, index + word.length); end++) {
        yield { term: text.slice(start, end), start, end, isChinese: true };
      }
    }
  }
}
