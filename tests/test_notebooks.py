"""Notebook generation and checking, tested on a minimal chapter."""

import shutil
import subprocess
import sys

import nbformat
import pytest

from pinn_utils import check
from tools import sync
from tools.downloads import resolve_page_links
from tools.render import SourceError
from tools.setup_cell import ROOT, find_requirements

SOURCE = """\
---
file_format: mystnb
kernelspec: {name: python3, display_name: Python 3}
---

+++ {"lang": "en"}

# Title

+++ {"lang": "zh"}

# 标题

```{code-cell} ipython3
from pathlib import Path
from pinn_utils import check
label, error = Path("../measured.txt").read_text().split()  # read the file ## 读取
print(label)
check("error", float(error), below=0.02)
object();
```
"""


@pytest.fixture(scope="module")
def generated_book(tmp_path_factory):
    root = tmp_path_factory.mktemp("book")
    for directory in ("chapters/src", "chapters/en", "chapters/zh", "tools"):
        (root / directory).mkdir(parents=True)
    for name in ("conftest.py", "pyproject.toml", "tools/nbval_sanitize.cfg"):
        shutil.copy(ROOT / name, root / name)
    (root / "chapters/measured.txt").write_text("good 0.01")
    (root / "chapters/src/01.md").write_text(SOURCE, "utf8")
    sync.sync_chapter(root / "chapters/src/01.md")
    return root


@pytest.fixture
def chapters_directory(generated_book, tmp_path):
    return shutil.copytree(generated_book, tmp_path / "book") / "chapters"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("measured", "exit_code", "expected_output"),
    [
        ("good 0.015", 0, "2 passed, 2 deselected"),
        ("good 0.03", 1, "error is 0.03, but should be below 0.02"),
        ("good nan", 1, "error is nan"),
        ("other 0.01", 1, "mismatch"),
    ],
)
def test_nbval_fails_on_violated_bound_or_changed_output(
    chapters_directory, measured, exit_code, expected_output
):
    (chapters_directory / "measured.txt").write_text(measured)
    command = [sys.executable, "-m", "pytest", "--nbval", "chapters"]
    result = subprocess.run(command, cwd=chapters_directory.parent, capture_output=True, text=True)
    assert result.returncode == exit_code, result.stdout
    assert expected_output in result.stdout


def test_notebook_contains_only_its_language(chapters_directory):
    english = (chapters_directory / "en/01.ipynb").read_text("utf8")
    chinese = (chapters_directory / "zh/01.ipynb").read_text("utf8")
    assert "# read the file" in english and "标题" not in english and "读取" not in english
    assert "# 读取" in chinese and "Title" not in chinese and "read the file" not in chinese


@pytest.mark.parametrize(
    ("old", "new", "stale_languages"),
    [("", "", []), ("标题", "题目", ["zh"]), ("0.02", "0.03", ["en"])],
)
def test_check_returns_stale_notebooks(chapters_directory, old, new, stale_languages):
    source_path = chapters_directory / "src/01.md"
    source_path.write_text(SOURCE.replace(old, new), "utf8")
    stale_paths = sync.sync_chapter(source_path, check=True)
    assert [path.parent.name for path in stale_paths] == stale_languages


def test_page_without_translation_is_reported(chapters_directory):
    page_path = chapters_directory / "en/page.md"
    page_path.write_text("# Untranslated")
    assert sync.find_unpaired_pages(chapters_directory) == [page_path]


def test_cell_without_translation_raises_source_error(chapters_directory):
    source_path = chapters_directory / "src/01.md"
    source_path.write_text(SOURCE + '\n+++ {"lang": "en"}\n\nMore.\n', "utf8")
    with pytest.raises(SourceError, match="needs a Chinese one"):
        sync.sync_chapter(source_path, check=True)


def test_colab_note_follows_the_introduction(chapters_directory):
    source_path = chapters_directory / "src/01.md"
    source_path.write_text(SOURCE.replace("# Title", "# Title\n\nIntro.\n\n## Section"), "utf8")
    sync.sync_chapter(source_path)
    first_cell = nbformat.read(chapters_directory / "en/01.ipynb", as_version=4).cells[0]
    _, introduction, note, heading = first_cell.source.split("\n\n")
    assert (introduction, heading) == ("Intro.", "## Section") and "(colab.md)" in note


def test_requirements_name_distributions_that_the_package_does_not_install():
    sources = ["import io, jax.numpy, pinn_utils", "def load():\n    from PIL import Image"]
    assert find_requirements(sources) == {"PIL": "pillow"}


def test_import_of_uninstalled_module_raises():
    with pytest.raises(ModuleNotFoundError, match="no_such_module"):
        find_requirements(["import no_such_module"])


@pytest.mark.parametrize(
    ("directory_url", "expected"),
    [
        (None, "one and two"),
        (
            "https://example.org/en/",
            "[one](https://example.org/en/01_a.html) and [two](https://example.org/en/b.html#c-d)",
        ),
    ],
)
def test_only_relative_page_links_are_resolved(directory_url, expected):
    unchanged = " `f[0](t, x)` [three](https://example.com/README.md)"
    markdown = "[one](01_a.ipynb) and [two](b.md#c-d)" + unchanged
    assert resolve_page_links(markdown, directory_url) == expected + unchanged


def test_check_without_bound_raises_type_error():
    with pytest.raises(TypeError, match="needs a bound"):
        check("error", 1)
