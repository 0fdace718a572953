"""Follow the steps for running a chapter in Colab, up to the file that the reader uploads."""

import re

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from tools.setup_cell import ROOT

pytestmark = pytest.mark.site
PAGE_TITLES = {"en": "Running in Colab", "zh": "在 Colab 中运行"}


def test_every_chapter_links_to_colab_page(site, language):
    chapters = [path.stem for path in ROOT.glob("chapters/src/*.md")]
    assert chapters
    for chapter in chapters:
        html = (site / f"chapters/{language}/{chapter}.html").read_text("utf8")
        link = BeautifulSoup(html, "html.parser").select_one('article a[href="colab.html"]')
        assert link and link.get_text() == PAGE_TITLES[language], chapter


def test_colab_page_leads_to_self_contained_download(page, base_url, language):
    page.goto(f"{base_url}chapters/{language}/13_real_measurements.html")
    page.locator("article").get_by_role("link", name=PAGE_TITLES[language]).tap()
    expect(page.locator("article h1")).to_contain_text(PAGE_TITLES[language])
    steps = page.locator("#open-a-chapter li")
    expect(steps).to_contain_text([".ipynb", "Upload notebook"])
    expect(page.locator("#run-it-on-a-gpu li")).to_contain_text(["GPU", "Run all"])

    page.go_back()
    page.locator(".dropdown-download-buttons > button").tap()
    with page.expect_download() as download:
        page.get_by_role("link", name=".ipynb").tap()
    assert download.value.suggested_filename == "13_real_measurements.ipynb"

    notebook = nbformat.read(download.value.path(), as_version=4)
    assert notebook.metadata.accelerator == "GPU"
    setup_cell = next(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert "pinn_utils.zip" in setup_cell and "vega-datasets" in setup_cell


def test_downloads_have_no_relative_links(site, language):
    """A relative link has no target once the notebook is uploaded on its own."""
    notebook_paths = list(site.glob(f"_sources/chapters/{language}/*.ipynb"))
    assert notebook_paths
    for path in notebook_paths:
        cells = nbformat.read(path, as_version=4).cells
        markdown = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        assert not re.findall(r"\]\((?!https://)[^)\s]*\.\w+[^)\s]*\)", markdown), path.name
