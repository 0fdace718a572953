"""Collect everything that the every-page tests need from one load of a page."""

from pathlib import Path
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe

from .pages import DEVICES, open_page, wait_for_layout

MEASURE_SCRIPT = Path(__file__).with_name("measure_layout.js").read_text("utf8")
# Preloading is off because axe resolves the path of a CSS @import incorrectly.
AXE_OPTIONS = {"resultTypes": ["violations"], "preload": 0}


def collect_report(page, url, server_directory):
    """Return the content and axe violations of `url`, and its layout under each key of `DEVICES`.

    Each language uses one color scheme, since both have the same markup.
    """
    paths = set()
    page.on("response", lambda r: paths.add(server_directory / urlsplit(r.url).path.lstrip("/")))
    page.emulate_media(color_scheme="dark" if "/zh/" in url else "light")
    open_page(page, url)
    report = {
        "violations": Axe().run(page, "article.bd-article", AXE_OPTIONS).response["violations"],
        "language_tag": page.locator("html").get_attribute("lang"),
        "raw_formulas": page.locator(".math:not(:has(mjx-container))").all_inner_texts(),
        "formula_errors": page.locator("mjx-merror").all_inner_texts(),
        "prose": " ".join(page.locator("article p").all_inner_texts()),
        "byte_count": sum(path.stat().st_size for path in paths),
    }
    page.locator("article details").evaluate_all("all => all.forEach(cell => cell.open = true)")
    for device, options in DEVICES.items():
        page.set_viewport_size(options["viewport"])
        wait_for_layout(page)
        report[device] = page.evaluate(MEASURE_SCRIPT)
    return report
