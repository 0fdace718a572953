"""Doctree editing that several transforms share."""

import re
from collections.abc import Callable

from docutils import nodes

NON_PROSE_NODES = (nodes.literal, nodes.math, nodes.raw, nodes.reference, nodes.FixedTextElement)


def replace_in_prose(
    root: nodes.Element, pattern: re.Pattern[str], create_node: Callable[[str], nodes.Node]
) -> None:
    """Replace each match of `pattern` in the paragraphs under `root` with `create_node(match)`.

    `pattern` has exactly one group, which spans the whole match. Code, formulas and links are
    skipped.
    """
    for text in list(root.findall(nodes.Text)):
        if _is_prose(text) and len(parts := pattern.split(text)) > 1:
            replacements = [
                create_node(part) if index % 2 else nodes.Text(part)
                for index, part in enumerate(parts)
            ]
            # Text nodes compare by value, so `parent.index` could return an equal sibling.
            index = next(i for i, child in enumerate(text.parent.children) if child is text)
            text.parent[index : index + 1] = replacements


def _is_prose(node: nodes.Node) -> bool:
    while node is not None and not isinstance(node, (nodes.paragraph, *NON_PROSE_NODES)):
        node = node.parent
    return isinstance(node, nodes.paragraph)
