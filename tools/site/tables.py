"""Classify table cells, so that the style sheet can align numbers and limit wrapping."""

import re

from docutils import nodes
from docutils.utils import column_width
from sphinx.application import Sphinx

from .doctrees import replace_in_prose

NUMBER_PATTERN = re.compile(r"[-+−]?[\d,]*\.?\d+(e[-+]?\d+)?%?")
EXPONENT_PATTERN = re.compile(r"(-?\d[\d.]*e[-+]\d+)")
MAX_NOWRAP_WIDTH = 12  # in terminal columns, of which a Chinese character takes two


def classify_table_cells(app: Sphinx, doctree: nodes.document) -> None:
    """Add the class `numeric` to columns of numbers, and `nowrap` or `wrap` to each body cell."""
    for table in doctree.findall(nodes.table):
        rows = [row.children for row in table.findall(nodes.row)]
        for column in zip(*rows, strict=False):
            body_cells = [cell for cell in column if isinstance(cell.parent.parent, nodes.tbody)]
            if _is_numeric(body_cells):
                for cell in column:
                    cell["classes"].append("numeric")
            for cell in body_cells:
                is_short = column_width(cell.astext()) <= MAX_NOWRAP_WIDTH
                cell["classes"].append("nowrap" if is_short else "wrap")
        # Browsers allow a line break after the minus sign of an exponent.
        replace_in_prose(
            table, EXPONENT_PATTERN, lambda text: nodes.inline("", text, classes=["nowrap"])
        )


def _is_numeric(cells: list[nodes.entry]) -> bool:
    """Return whether most of the non-empty `cells` hold one number."""
    texts = [text for cell in cells if (text := cell.astext())]
    return 2 * sum(bool(NUMBER_PATTERN.fullmatch(text)) for text in texts) > len(texts)
