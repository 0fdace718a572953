"""Sidebars, links and the language switch."""

import functools
import re
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from .pages import PAGES, assert_scrolled_to, follow_link, open_page, wait_for_layout

pytestmark = pytest.mark.site
RESULTS_TITLES = {"en": "5. Results", "zh": "5. 实验结果"}
OTHER_LANGUAGE = {"en": "zh", "zh": "en"}
CJK_PATTERN = re.compile("[\u3000-\u303f\u3400-\u9fff\uff00-\uffef]")


@functools.cache
def parse_page(path):
    return BeautifulSoup(path.read_text("utf8"), "html.parser")


def switch_language(page):
    """Tap the switch by its coordinates, since `click` may scroll the page first."""
    box = page.locator(".btn-language-switch").bounding_box()
    with page.expect_navigation():
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    wait_for_layout(page)


@pytest.mark.parametrize("name", ["02_pathology", "search"])
def test_sidebar_lists_chapters_of_page_language(page, base_url, language, name):
    open_page(page, f"{base_url}chapters/{language}/{name}.html")
    page.locator("button.primary-toggle:visible").tap()
    sidebar = page.get_by_role("dialog")
    assert sidebar.get_by_role("link", name=RESULTS_TITLES[OTHER_LANGUAGE[language]]).count() == 0
    follow_link(page, sidebar.get_by_role("link", name=RESULTS_TITLES[language]))
    assert page.url == f"{base_url}chapters/{language}/05_results.html"


def test_contents_drawer_closes_at_selected_section(page, base_url, language):
    open_page(page, f"{base_url}chapters/{language}/03_weighting.html")
    page.locator("button.secondary-toggle:visible").tap()
    page.get_by_role("dialog").locator("a[href='#where-the-rule-settles']").tap()
    expect(page.get_by_role("dialog")).to_have_count(0)
    wait_for_layout(page)
    assert_scrolled_to(page.locator("#where-the-rule-settles > h2"))


@pytest.mark.parametrize(
    ("name", "selector"),
    [
        ("08_second_order", "#why-balanced-gradients-are-still-slow > p >> nth=-1"),
        ("04_walkthrough", "#the-residual > p >> nth=-1"),
        ("api", "#solving-it > dl >> nth=3"),
    ],
)
def test_language_switch_keeps_paragraph(page, base_url, language, name, selector):
    open_page(page, f"{base_url}chapters/{language}/{name}.html")
    paragraph = page.locator(selector)
    paragraph.evaluate("""element => scrollBy(
        {top: element.getBoundingClientRect().top - 80, behavior: "instant"})""")
    for expected_language in (OTHER_LANGUAGE[language], language):
        switch_language(page)
        assert page.url.startswith(f"{base_url}chapters/{expected_language}/{name}.html#")
        assert_scrolled_to(paragraph)


def test_language_switch_keeps_search_query(page, base_url, language):
    open_page(page, f"{base_url}chapters/{language}/search.html?q=LSTM")
    switch_language(page)
    assert page.url == f"{base_url}chapters/{OTHER_LANGUAGE[language]}/search.html?q=LSTM"
    expect(page.locator("#search-results li").first).to_contain_text("LSTM")


@pytest.mark.parametrize(("name", "number"), [("01_from_scratch", "1.1"), ("glossary", "1.9")])
def test_equation_reference_opens_equation(page, base_url, language, name, number):
    open_page(page, f"{base_url}chapters/{language}/{name}.html")
    follow_link(page, page.get_by_role("link", name=f"({number})").last)
    assert page.url.startswith(f"{base_url}chapters/{language}/01_from_scratch.html#")
    expect(page.locator(":target")).to_contain_text(f"({number})")
    assert_scrolled_to(page.locator(":target"))


def test_questions_link_opens_section_with_solver_comparison(page, base_url, language):
    open_page(page, f"{base_url}chapters/{language}/questions.html")
    follow_link(page, page.locator("#train-or-solve a[href*='08_second_order']").first)
    assert_scrolled_to(page.locator("section:target"))
    expect(page.locator("section:target img[alt*='L-BFGS']")).to_be_visible()


def test_external_link_opens_cited_article(browser, base_url, language):
    """The other host is mocked. The `page` fixture would reject the request to it."""
    with browser.new_page() as page:
        page.route(re.compile(r"//spaces\.ac\.cn/"), lambda route: route.fulfill(body="mock"))
        open_page(page, f"{base_url}chapters/{language}/11_euler_rnn.html")
        follow_link(page, page.locator("article a[href*='spaces.ac.cn']"))
        assert urlsplit(page.url).path == "/archives/5643"


@pytest.mark.parametrize("name", PAGES)
def test_link_urls_contain_no_cjk_text(site, name):
    urls = [unquote(link["href"]) for link in parse_page(site / name).select("a[href]")]
    assert urls
    assert not [url for url in urls if CJK_PATTERN.search(url)]


@pytest.mark.parametrize("name", ["index.html", "search.html", *PAGES])
def test_internal_links_resolve(site, name):
    path = site / name
    for link in parse_page(path).select("a[href]"):
        url = urlsplit(link["href"])
        if not url.scheme:
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            assert target.exists(), url
            assert not url.fragment or parse_page(target).find(id=url.fragment), url
