"""HTML for folded cells, whose toggle takes its accessible name from its visible text."""

from html import escape

from myst_nb.sphinx_ import HideCodeCellNode
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator


def register_toggle_renderer(app: Sphinx) -> None:
    """Replace MyST-NB's renderer, which labels every toggle "Toggle hidden content"."""
    app.add_node(HideCodeCellNode, override=True, html=(_visit_toggle, _depart_toggle))


def _visit_toggle(translator: HTML5Translator, node: HideCodeCellNode) -> None:
    classes = " ".join(["admonition", "hide", *node["classes"]])
    prompts = "".join(
        f'<p class="{state} admonition-title">{escape(node[attribute])}</p>'
        for state, attribute in (("collapsed", "prompt_show"), ("expanded", "prompt_hide"))
    )
    translator.body.append(f'<details class="{classes}"><summary>{prompts}</summary>\n')


def _depart_toggle(translator: HTML5Translator, node: HideCodeCellNode) -> None:
    translator.body.append("</details>\n")
