"""Figures, the Copy button, the training slider, and the language of the controls."""

import functools
import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tools.setup_cell import ROOT

from .pages import follow_link, open_page, wait_for_layout

pytestmark = pytest.mark.site
MAX_FRAME_BYTES = 2e6
RUN_EXAMPLES = "import json, sys\nfor source in json.load(sys.stdin): exec(source, {})"
# Product names, file types, keys and the language switch, which are the same in Chinese.
UNTRANSLATED_PATTERN = re.compile(r"English|Ctrl|\.(ipynb|md|pdf)|Colab")


def copy_code(page, block):
    block.hover()
    block.locator("button.copybtn").click()
    return page.evaluate("navigator.clipboard.readText()")


@functools.cache
def run_examples(sources_json):
    """Run each source in an empty namespace. Cached, since both languages have the same code."""
    command = [sys.executable, "-c", RUN_EXAMPLES]
    return subprocess.run(command, input=sources_json, cwd=ROOT, capture_output=True, text=True)


def test_figure_opens_at_full_size_and_closes(page, base_url, language):
    open_page(page, f"{base_url}chapters/{language}/05_results.html")
    figure = page.locator(".cell_output img").first
    figure.tap()
    scroll_offset = page.evaluate("scrollY")
    dialog = page.get_by_role("dialog")
    image = dialog.get_by_alt_text(figure.get_attribute("alt"))
    expect(image).to_be_in_viewport()
    full_width = figure.evaluate("image => image.naturalWidth")
    assert image.bounding_box()["width"] == full_width > 2 * figure.bounding_box()["width"]
    dialog.evaluate("dialog => dialog.scrollTo(dialog.scrollWidth, 0)")
    assert image.bounding_box()["x"] + full_width <= page.viewport_size["width"] + 1
    dialog.get_by_role("button", name={"en": "Close", "zh": "关闭"}[language]).tap()
    expect(dialog).to_have_count(0)
    assert page.evaluate("scrollY") == scroll_offset


def test_copied_api_examples_run(desktop_page, base_url, language):
    desktop_page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_page(desktop_page, f"{base_url}chapters/{language}/api.html")
    blocks = desktop_page.locator("div.doctest").all()
    sources = [copy_code(desktop_page, block) for block in blocks]
    assert len(set(sources)) == len(blocks) > 0
    assert all("pu." in source for source in sources)
    result = run_examples(json.dumps(sources))
    assert result.returncode == 0, result.stderr


def test_copied_cell_equals_notebook_source(desktop_page, base_url, language):
    desktop_page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_page(desktop_page, f"{base_url}chapters/{language}/01_from_scratch.html")
    source = copy_code(desktop_page, desktop_page.locator(".cell_input:visible").first)
    notebook = json.loads((ROOT / f"chapters/{language}/01_from_scratch.ipynb").read_text("utf8"))
    assert source in ["".join(cell["source"]) for cell in notebook["cells"]]


@pytest.mark.parametrize("name", ["en/index", "zh/05_results"])
def test_slider_moves_both_runs_by_keyboard_from_disk(page, site, name):
    open_page(page, (site / f"chapters/{name}.html").as_uri())
    images, slider = page.locator(".film img").all(), page.get_by_role("slider")
    final_frames = [image.screenshot() for image in images]
    slider.press("Home")
    slider.press("ArrowRight")
    expect(page.locator(".film output")).to_have_text("100")
    assert len(images) == 2
    for image, final_frame in zip(images, final_frames, strict=True):
        frame_count = image.evaluate("image => image.naturalHeight / image.naturalWidth")
        assert frame_count == int(slider.get_attribute("max")) + 1
        assert image.screenshot() != final_frame
    assert sum(path.stat().st_size for path in site.glob("_static/*.webp")) < MAX_FRAME_BYTES


def test_slider_label_and_frames_agree_after_back(page, base_url, language):
    open_page(page, f"{base_url}chapters/{language}/index.html")
    slider, image = page.get_by_role("slider"), page.locator(".film img").first
    slider.press("Home")
    slider.press("ArrowRight")
    frame_offset = image.evaluate("image => getComputedStyle(image).objectPosition")
    follow_link(page, page.locator("a.right-next"))
    page.go_back()
    wait_for_layout(page)
    expect(slider).to_have_value("1")
    expect(page.locator(".film output")).to_have_text("100")
    expect(image).to_have_css("object-position", frame_offset)


@pytest.mark.parametrize("name", ["05_results.html", "api.html", "search.html?q=Adam"])
def test_controls_are_in_page_language(desktop_page, base_url, language, name):
    open_page(desktop_page, f"{base_url}chapters/{language}/{name}")
    labels = desktop_page.evaluate("""() => {
        const attributes = ["title", "aria-label", "placeholder", "data-tooltip", "data-bs-title",
                            "data-bs-original-title"];
        const elements = [...document.body.querySelectorAll("*")];
        const controls = document.querySelectorAll(
            "button, summary, svg title, .bd-footer-content p, .prev-next-subtitle, .skip-link");
        return [
            ...elements.flatMap(element => attributes.map(name => element.getAttribute(name))),
            ...[...controls].map(control => control.textContent),
        ].filter(Boolean);
    }""")
    labels = {UNTRANSLATED_PATTERN.sub("", label).strip() for label in labels}
    labels = {label for label in labels if re.search(r"[^\W\d]", label)}
    chinese_labels = {label for label in labels if re.search("[\u3400-\u9fff]", label)}
    assert len(labels) > 10
    assert chinese_labels == (labels if language == "zh" else set())
