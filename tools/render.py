"""Render a bilingual source in chapters/src as one language's notebook, without outputs."""

import ast
import re
from pathlib import Path
from urllib.parse import urlsplit

from myst_nb.core.read import read_myst_markdown_notebook
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from .setup_cell import ROOT, SETUP_TAG, generate_setup_source, read_repository_config

LANGUAGES = ("en", "zh")
# The labels of a collapsed cell's button, by language and kind of cell: (collapsed, expanded).
TOGGLE_LABELS = {
    "en": {
        "code": ("Show the code", "Hide the code"),
        "solution": ("Show the solution", "Hide the solution"),
    },
    "zh": {"code": ("显示代码", "隐藏代码"), "solution": ("显示解答", "隐藏解答")},
}
COLAB_NOTES = {
    "en": "This chapter is a notebook. To run it on a GPU, see [Running in Colab](colab.md).",
    "zh": "本章是一个可以运行的笔记本。如需使用 GPU，请参阅“[在 Colab 中运行](colab.md)”。",
}
COLAB_LINKS = {
    "en": " [Open this chapter in Colab]({url}).",
    "zh": "[在 Colab 中打开本章]({url})。",
}
COLAB_URL = "https://colab.research.google.com/github/{repository}/blob/{branch}/{path}"


class SourceError(Exception):
    """A chapter's source violates one of the rules in CONTRIBUTING.md."""


def localise_comments(code: str, language: str) -> str:
    """Keep the `language` half of each comment of the form ``# English ## 中文``."""
    replacement = r"# \1" if language == "en" else r"# \2"
    localised = re.sub(r"# (.*?) ## (.*)$", replacement, code, flags=re.M)
    if ast.dump(ast.parse(localised)) != ast.dump(ast.parse(code)):
        raise SourceError(f"'# ... ## ...' occurs outside a comment in:\n{code}")
    return localised


def embed_benchmark_results(code: str) -> str:
    """Replace ``{{NAME}}`` by the text of benchmarks/results/NAME, so that no file is needed."""
    results_directory = ROOT / "benchmarks/results"
    return re.sub(
        r"\{\{(\w+\.(?:csv|txt))\}\}",
        lambda match: (results_directory / match[1]).read_text().strip(),
        code,
    )


def render_code_cell(source_cell: NotebookNode, language: str) -> NotebookNode:
    """Localise a code cell, and translate its options to notebook metadata."""
    options = source_cell.metadata
    tags = list(options.get("tags", []))
    show_label, hide_label = TOGGLE_LABELS[language]["solution" if "solution" in tags else "code"]
    if "solution" in tags:
        tags.append("hide-cell")
    code = localise_comments(embed_benchmark_results(source_cell.source), language)
    cell = new_code_cell(code, metadata={"tags": tags, "mystnb": {}})
    if {"hide-cell", "hide-input"} & set(tags):
        cell.metadata.update(cellView="form", jupyter={"source_hidden": True})
        cell.metadata.mystnb.update(code_prompt_show=show_label, code_prompt_hide=hide_label)
    if alt_text := options.get(f"alt_{language}"):
        cell.metadata.mystnb["image"] = {"alt": alt_text}
    if "export" in options:
        cell.metadata["export"] = options["export"]
    return cell


def render_setup_cell(cells: list[NotebookNode], language: str) -> NotebookNode:
    """Return the setup cell for a chapter's `cells`: collapsed in notebooks, absent on the site."""
    sources = [cell.source for cell in cells if cell.cell_type == "code"]
    metadata = {
        "tags": [SETUP_TAG, "remove-cell"],
        "cellView": "form",
        "jupyter": {"source_hidden": True},
    }
    return new_code_cell(generate_setup_source(language, sources), metadata=metadata)


def insert_colab_note(markdown: str, chapter: str, language: str) -> str:
    """Add a paragraph on Colab after the introduction, which precedes the first `##` heading."""
    note, repository = COLAB_NOTES[language], read_repository_config()
    if repository["url"]:
        url = COLAB_URL.format(
            repository=urlsplit(repository["url"]).path.strip("/"),
            branch=repository["branch"],
            path=f"chapters/{language}/{chapter}.ipynb",
        )
        note += COLAB_LINKS[language].format(url=url)
    introduction, separator, sections = markdown.partition("\n\n## ")
    return f"{introduction}\n\n{note}{separator}{sections}"


def render_notebook(source_path: Path, language: str) -> NotebookNode:
    """Return the `language` notebook of the chapter at `source_path`."""
    source_cells = read_myst_markdown_notebook(source_path.read_text("utf8")).cells
    cell_kinds = "".join(
        "c" if cell.cell_type == "code" else cell.metadata.get("lang", "?")[0]
        for cell in source_cells
    )
    if not re.fullmatch("ez(ez|c)*", cell_kinds):
        raise SourceError(
            f"{source_path.name} must start with prose, and each English cell needs a Chinese one "
            f"after it. Its cells are {cell_kinds!r} (e: English, z: Chinese, c: code)."
        )
    cells = [
        render_code_cell(cell, language)
        if cell.cell_type == "code"
        else new_markdown_cell(cell.source)
        for cell in source_cells
        if cell.metadata.get("lang", language) == language
    ]
    cells[0].source = insert_colab_note(cells[0].source, source_path.stem, language)
    cells.insert(1, render_setup_cell(cells, language))
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
        "accelerator": "GPU",
    }
    return new_notebook(cells=cells, metadata=metadata)
