"""The site's pages, and the browser operations that several test modules share."""

from tools.setup_cell import ROOT

LANGUAGES = ["en", "zh"]
PAGES = [
    f"chapters/{language}/{path.stem}.html"
    for language in LANGUAGES
    for path in sorted(ROOT.glob(f"chapters/{language}/*"))
    if path.suffix in (".md", ".ipynb")
]
DEVICES = {
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
HEADER_HEIGHT = 48


def wait_for_layout(page):
    """Wait for the formulas, for CSS transitions, and for the scripts that react to both."""
    page.wait_for_load_state("load")
    page.evaluate("""async () => {
        await window.MathJax?.startup?.promise;
        await document.fonts.ready;
        await Promise.allSettled(document.getAnimations().map(animation => animation.finished));
        await new Promise(requestAnimationFrame);
        await new Promise(requestAnimationFrame);
    }""")


def open_page(page, url):
    page.goto(url)
    wait_for_layout(page)


def follow_link(page, link):
    """Click `link`, which leads to another document, and wait for that document's layout."""
    with page.expect_navigation():
        link.click()
    wait_for_layout(page)


def assert_scrolled_to(locator):
    """Assert that `locator` starts just below the header, or is visible at the end of the page."""
    top, viewport_height, is_at_end = locator.evaluate("""element => [
        element.getBoundingClientRect().top,
        innerHeight,
        scrollY + innerHeight >= document.documentElement.scrollHeight - 2,
    ]""")
    assert HEADER_HEIGHT - 1 <= top < (viewport_height if is_at_end else 160)
