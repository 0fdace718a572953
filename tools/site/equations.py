r"""Equation numbers: `\tag{1.2}` becomes a label with an id, and "(1.2)" in prose links to it."""

import re
from html import escape

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

from .doctrees import replace_in_prose
from .languages import get_language

TAG_PATTERN = re.compile(r"\\tag\{([^{}]+)\}")
REFERENCE_PATTERN = re.compile(r"((?<![A-Za-z0-9_])\(\d+\.\d+[a-z]?\))")


def get_equation_id(number: str) -> str:
    return nodes.make_id(f"equation-{number}")


def label_equations(app: Sphinx, doctree: nodes.document) -> None:
    """Move each tag out of its formula, so that the number stays visible when the formula scrolls.

    A display with several tags keeps them, since only MathJax can align them with its rows.
    """
    page_numbers = app.env.metadata[app.env.docname]["equation_numbers"] = []
    for formula in list(doctree.findall(nodes.math_block)):
        tex = formula.astext()
        numbers = TAG_PATTERN.findall(tex)
        if not numbers:
            continue
        page_numbers += numbers
        equation = nodes.container(classes=["equation"], ids=[*map(get_equation_id, numbers)])
        formula.parent.replace(formula, equation)
        equation += formula
        if len(numbers) == 1:
            tex = TAG_PATTERN.sub("", tex)
            label = f'<span class="equation-number">({escape(numbers[0])})</span>'
            equation += nodes.raw("", label, format="html")
        formula["nowrap"] = True  # Sphinx's default `split` environment rejects \tag
        formula[0] = nodes.Text(rf"\[{tex}\]")


def link_equation_references(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """Link each equation number in prose to its equation, on any page of the same language."""
    docnames_by_number = {
        number: other_docname
        for other_docname, metadata in app.env.metadata.items()
        if get_language(other_docname) == get_language(docname)
        for number in metadata.get("equation_numbers", ())
    }

    def create_link(text: str) -> nodes.Node:
        number = text.strip("()")
        if number not in docnames_by_number:
            return nodes.Text(text)
        target = docnames_by_number[number]
        return make_refnode(app.builder, docname, target, get_equation_id(number), nodes.Text(text))

    replace_in_prose(doctree, REFERENCE_PATTERN, create_link)
