"""Build a search page and a BM25 index of sections for each language.

Sphinx's own index records only which pages contain a word, so it can neither return nor rank
sections. Here bm25s computes the score of each term in each section, and `search/ranking.js` adds
up the scores of the query's terms. The index is a script, so that it also loads from `file://`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import bm25s
from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish

from .languages import LANGUAGE_TAGS, get_language
from .sections import Section, extract_sections
from .typography import HAN_RANGE

FIELD_WEIGHTS = {"title": 1.5, "prose": 1.0, "emphasis": 0.5, "page_title": 0.6, "code": 0.15}
# Sections that list or mention subjects rank below those that explain them.
SECONDARY_URL_PATTERN = re.compile(
    r"/(api|glossary|index|references)\.html#|#(exercises|references|summary)$"
)
SECONDARY_WEIGHT = 0.5
LENGTH_NORMALIZATION = 0.4  # BM25's b; below the usual 0.75, since explanations are long sections
SCORE_SCALE = 1000  # scores are stored as integers
# `search/terms.js` tokenizes queries with the same patterns and stemmer.
WORD_PATTERN = re.compile(rf"([{HAN_RANGE}]+)|([^\W_{HAN_RANGE}]+)")
FORMULA_PATTERN = re.compile(r"\\\(.*?\\\)")
BRITISH_SUFFIX_PATTERN = re.compile(r"is(?=(?:e|ed|es|ers?|ing|ations?)$)")
ENGLISH = SearchEnglish({})
# A section can match a query without containing these words.
STOP_WORDS = {
    *ENGLISH.stopwords,
    *("an", "can", "do", "does", "how", "i", "my", "should", "what", "when", "which", "why"),
    *("为什么", "什么", "如何", "怎么", "怎么办", "怎样", "的", "是", "吗", "了", "和", "与"),
}


def extract_terms(text: str) -> list[str]:
    """Return the English stems of `text`, and each Chinese character and character bigram.

    Bigrams match technical terms that a dictionary-based segmenter would split incorrectly.
    """
    terms: list[str] = []
    for chinese, word in WORD_PATTERN.findall(FORMULA_PATTERN.sub(" ", text).lower()):
        if chinese:
            terms += [*chinese, *map("".join, pairwise(chinese))]
        else:
            terms.append(ENGLISH.stem(BRITISH_SUFFIX_PATTERN.sub("iz", word)) or word)
    return terms


def compute_postings(sections: list[Section]) -> dict[str, list[tuple[int, int]]]:
    """Return each term's (section index, score) pairs, weighting fields by `FIELD_WEIGHTS`."""
    scores: defaultdict[str, Counter[int]] = defaultdict(Counter)
    section_weights = [
        SECONDARY_WEIGHT if SECONDARY_URL_PATTERN.search(section.url) else 1 for section in sections
    ]
    for field, field_weight in FIELD_WEIGHTS.items():
        corpus = [extract_terms(getattr(section, field)) for section in sections]
        model = bm25s.BM25(b=LENGTH_NORMALIZATION)
        model.index(corpus, create_empty_token=False, show_progress=False)
        matrix = model.scores  # compressed sparse columns, one per term
        for term, column in model.vocab_dict.items():
            for entry in range(*matrix["indptr"][column : column + 2]):
                index, score = int(matrix["indices"][entry]), float(matrix["data"][entry])
                weight = field_weight * section_weights[index]
                scores[term][index] += round(SCORE_SCALE * weight * score)
    return {term: sorted(scores[term].items()) for term in sorted(scores)}


def write_search_indexes(app: Sphinx) -> None:
    """Write `_static/search/index-LANGUAGE.js` from the built pages of each language."""
    for language in LANGUAGE_TAGS:
        urls = [f"{name}.html" for name in app.env.found_docs if get_language(name) == language]
        sections = [
            section
            for url in sorted(urls)
            for section in extract_sections(Path(app.outdir, url).read_text("utf8"), url)
        ]
        index = {
            "sections": [asdict(section) for section in sections],
            "postings": compute_postings(sections),
            "stop_words": sorted(STOP_WORDS),
        }
        serialized = json.dumps(index, ensure_ascii=False, separators=(",", ":"))
        path = Path(app.outdir, f"_static/search/index-{language}.js")
        path.write_text(f"(window.searchIndexes ??= []).push({serialized});\n", "utf8")


def disable_sphinx_search(app: Sphinx) -> None:
    vars(app.builder)["search"] = False


def collect_search_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield a search page for each language, and one for the root page that searches both."""
    yield "search", {"search_languages": list(LANGUAGE_TAGS)}, "search.html"
    for language in LANGUAGE_TAGS:
        yield f"chapters/{language}/search", {"search_languages": [language]}, "search.html"
