"""Search, from typing a query to reading the section. The query table is model-labelled."""

import csv
import json
import re
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tools.site.search import extract_terms

from .pages import assert_scrolled_to, follow_link, open_page, wait_for_layout

pytestmark = pytest.mark.site
QUERY_TABLE = Path(__file__).with_name("search_queries.csv")
MIN_HIT_COUNT = 18
RESULT_SELECTOR = "#search-results li"


def run_search(page, base_url, language, query):
    """Return a locator for the results of `query`."""
    open_page(page, f"{base_url}chapters/{language}/search.html?{urlencode({'q': query})}")
    return page.locator(RESULT_SELECTOR)


def get_result_sections(results):
    """Return each result's target as "page#anchor"."""
    urls = results.locator("> a").evaluate_all("links => links.map(link => link.href)")
    return [f"{Path(url.path).stem}#{url.fragment}" for url in map(urlsplit, urls)]


def get_highlighted_words(page):
    return page.evaluate("""() => [...CSS.highlights.get("search-match")].map(
        range => range.startContainer.data.slice(range.startOffset, range.endOffset))""")


@pytest.mark.parametrize("scheme", ["http", "file"])
def test_result_opens_highlighted_section(page, base_url, site, language, scheme):
    root_url = base_url if scheme == "http" else f"{site.as_uri()}/"
    query = {"en": "stream function", "zh": "流函数"}[language]
    open_page(page, f"{root_url}chapters/{language}/03_weighting.html")
    page.locator("button.search-button:visible").tap()
    page.keyboard.type(query)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    follow_link(page, page.locator(f"{RESULT_SELECTOR} > a").first)
    assert page.url == f"{root_url}chapters/{language}/10_navier_stokes.html#a-stream-function"
    assert_scrolled_to(page.locator("#a-stream-function > h2"))
    assert query.split()[0] in get_highlighted_words(page)
    assert page.locator("mjx-container").count() > 0 == page.locator("mjx-merror").count()


def test_expected_section_is_in_first_three_results(desktop_page, base_url):
    with QUERY_TABLE.open(encoding="utf8") as file:
        rows = list(csv.DictReader(file))
    failures = {}
    for row in rows:
        results = run_search(desktop_page, base_url, row["language"], row["query"])
        sections = get_result_sections(results)[:3]
        hits = [section for section in sections if section in row["expected_sections"].split()]
        if not hits:
            failures[row["query"]] = sections
            continue
        follow_link(desktop_page, results.nth(sections.index(hits[0])).locator("> a"))
        name, anchor = hits[0].split("#")
        assert desktop_page.url == f"{base_url}chapters/{row['language']}/{name}.html#{anchor}"
        assert_scrolled_to(desktop_page.locator(f"section#{anchor}"))
    assert len(rows) - len(failures) >= MIN_HIT_COUNT, failures


def test_excerpts_are_clean_highlighted_and_in_page_language(page, base_url, language):
    query = {"en": "gradient", "zh": "梯度"}[language]
    results = run_search(page, base_url, language, query)
    expect(results.nth(9)).to_be_visible()
    assert page.locator(f"{RESULT_SELECTOR} mjx-container").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    for result in results.all():
        assert not re.search(r"\\[(\[a-z]|\$", result.inner_text())
        assert query in result.locator("mark").first.inner_text().lower()
        assert f"/chapters/{language}/" in result.locator("> a").get_attribute("href")


def test_prose_ranks_above_code(page, base_url, language):
    results = run_search(page, base_url, language, "vmap")
    is_code = results.evaluate_all("all => all.map(item => !!item.querySelector('.search-code'))")
    assert set(is_code) == {False, True}
    assert is_code == sorted(is_code)


def test_match_in_folded_code_is_unfolded(page, base_url, language):
    results = run_search(page, base_url, language, "streamplot")
    follow_link(page, results.first.locator("> a"))
    expect(page.locator("section:target").get_by_text("streamplot").first).to_be_visible()


def test_mixed_query_requires_both_scripts(page, base_url):
    results = run_search(page, base_url, "zh", "PINN猞猁")
    assert get_result_sections(results)[0].startswith("13_real_measurements#")
    for result in results.filter(has_not_text="部分匹配").all():
        assert "猞猁" in result.locator("> a").evaluate("link => decodeURIComponent(link.href)")


def test_partial_matches_are_labelled(page, base_url, language):
    results = run_search(page, base_url, language, "Adam 鸭嘴兽")
    status = {"en": "No section contains all of", "zh": "没有小节完整匹配"}[language]
    expect(page.get_by_role("status")).to_contain_text(status)
    label = {"en": "Partial match", "zh": "部分匹配"}[language]
    assert results.filter(has_text=label).count() == results.count() > 0


@pytest.mark.parametrize(
    ("query", "equivalent_query"),
    [("optimizer", "optimisers"), ("ＮａＮ", "nan"), ("What is a Hessian?", "Hessian")],
)
def test_equivalent_queries_match_same_sections(page, base_url, query, equivalent_query):
    sections = get_result_sections(run_search(page, base_url, "en", query))
    expected = get_result_sections(run_search(page, base_url, "en", equivalent_query))
    assert set(sections) == set(expected) != set()


def test_api_name_opens_its_entry(page, base_url, language):
    follow_link(page, run_search(page, base_url, language, "train_seeds").first.locator("> a"))
    expect(page.locator("dt:target")).to_contain_text("train_seeds")
    assert_scrolled_to(page.locator("dt:target"))


@pytest.mark.parametrize("query", ["<b>loss</b>", r"\(x^2\) $$y$$", "constructor", "(*[", "&q=#"])
def test_query_is_displayed_as_text(page, base_url, query):
    run_search(page, base_url, "en", query)
    expect(page.get_by_role("status")).to_contain_text(f"“{query}”")
    assert page.get_by_role("status").locator("*").count() == 0


def test_root_page_searches_both_languages(desktop_page, base_url):
    open_page(desktop_page, base_url + "index.html")
    desktop_page.keyboard.press("Control+k")
    desktop_page.keyboard.type("LSTM")
    with desktop_page.expect_navigation():
        desktop_page.keyboard.press("Enter")
    wait_for_layout(desktop_page)
    assert desktop_page.locator(f"{RESULT_SELECTOR} > a[href*='/en/']").count() > 0
    follow_link(desktop_page, desktop_page.locator(f"{RESULT_SELECTOR} > a[href*='/zh/']").first)
    expect(desktop_page.locator(":target")).to_contain_text("LSTM")


def test_browser_and_index_tokenize_identically(page, base_url, language):
    run_search(page, base_url, language, "")
    pairs = page.evaluate("""() => JSON.stringify(searchIndexes[0].sections.map(({prose}) =>
        [prose, [...extractTokens(prose)].map(token => token.term)]))""")
    assert len(json.loads(pairs)) > 100
    for prose, terms in json.loads(pairs):
        assert sorted(terms) == sorted(extract_terms(prose))
