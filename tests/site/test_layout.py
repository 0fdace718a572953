"""The layout of every page, on a phone and on a desktop."""

import pytest
from playwright.sync_api import expect

from .pages import DEVICES, PAGES, open_page

pytestmark = pytest.mark.site
MAX_SCROLLING_FORMULAS = 5
MAX_PAGE_BYTES = 5e6
every_page = pytest.mark.parametrize("name", PAGES)
every_device = pytest.mark.parametrize("device", DEVICES)


@every_page
def test_page_renders_all_markup_within_size_limit(get_report, name):
    report = get_report(name)
    assert report["language_tag"] == ("zh-CN" if "/zh/" in name else "en")
    assert report["raw_formulas"] == report["formula_errors"] == []
    assert "**" not in report["prose"] and "$" not in report["prose"]
    assert 0 < report["byte_count"] < MAX_PAGE_BYTES


@every_page
@every_device
def test_overflow_is_contained_and_has_scroll_hint(get_report, name, device):
    layout = get_report(name)[device]
    assert layout["page_width"] == DEVICES[device]["viewport"]["width"]
    assert layout["scrollers_without_hint"] == []
    assert layout["clipped_inline_formulas"] == []


@every_page
@every_device
def test_equation_numbers_are_visible(get_report, name, device):
    assert get_report(name)[device]["hidden_equation_numbers"] == []


def test_few_formulas_scroll_on_phone(get_report, language):
    layouts = {name: get_report(name)["phone"] for name in PAGES if f"/{language}/" in name}
    scrolling = [(name, text) for name in layouts for text in layouts[name]["scrolling_formulas"]]
    assert sum(layout["formula_count"] for layout in layouts.values()) > MAX_SCROLLING_FORMULAS
    assert len(scrolling) <= MAX_SCROLLING_FORMULAS, scrolling


@every_page
def test_formulas_and_code_do_not_scroll_on_desktop(get_report, name):
    layout = get_report(name)["desktop"]
    assert layout["scrolling_formulas"] == []
    assert layout["scrolling_code"] == []


@every_page
@every_device
def test_printed_messages_wrap(get_report, name, device):
    assert get_report(name)[device]["scrolling_messages"] == []


@every_page
@every_device
def test_table_cells_are_padded_aligned_and_unbroken(get_report, name, device):
    layout = get_report(name)[device]
    assert layout["unpadded_cells"] == []
    assert layout["misaligned_tables"] == []
    assert layout["split_numbers"] == []
    assert layout["narrow_chinese_cells"] == []


@every_page
@every_device
def test_no_line_starts_with_punctuation(get_report, name, device):
    assert get_report(name)[device]["leading_punctuation"] == []


def test_scrolling_formula_has_hint_and_keeps_its_number(page, base_url, language):
    """The viewport is narrowed, so that the test does not depend on a formula being too long."""
    open_page(page, f"{base_url}chapters/{language}/11_euler_rnn.html")
    page.set_viewport_size({"width": 220, "height": 844})
    equation = page.locator("#equation-11-3")
    formula = equation.locator("div.math")
    expect(formula).to_have_attribute("data-overflow", "right")
    hint = formula.evaluate("element => getComputedStyle(element, '::before').content")
    assert {"en": "Scroll sideways", "zh": "左右滑动"}[language] in hint
    equation.scroll_into_view_if_needed()
    expect(equation.get_by_text("(11.3)")).to_be_in_viewport(ratio=1)
    formula.evaluate("element => element.scrollTo(element.scrollWidth, 0)")
    expect(formula).to_have_attribute("data-overflow", "left")
    expect(equation.get_by_text("(11.3)")).to_be_in_viewport(ratio=1)


def test_wide_table_scrolls_to_last_column_beside_row_label(page, base_url, language):
    open_page(page, f"{base_url}chapters/{language}/benchmarks.html")
    row = page.get_by_role("row").filter(has_text="train, MLP")
    last_cell = row.get_by_role("cell").last
    last_cell.scroll_into_view_if_needed()
    expect(last_cell).to_be_in_viewport(ratio=0.95)
    expect(row.get_by_role("cell").first).to_be_in_viewport(ratio=0.95)


@every_device
def test_root_heading_keeps_chinese_title_on_one_line(create_page, base_url, device):
    with create_page(device) as page:
        open_page(page, base_url + "index.html")
        line_count = page.locator("article h1").evaluate("""heading => {
            const range = new Range(), text = heading.firstChild;
            range.setStart(text, text.data.indexOf("物理"));
            range.setEnd(text, text.length);
            return range.getClientRects().length;
        }""")
    assert line_count == 1
