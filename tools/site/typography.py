"""Line breaks and automatic links in text that mixes Chinese, English and mathematics."""

import re
from urllib.parse import unquote

from docutils import nodes
from sphinx.application import Sphinx

HAN_RANGE = "\u3400-\u9fff"
CJK_RANGES = HAN_RANGE + "\u3000-\u303f\uff00-\uffef"
OPENING_PUNCTUATION = "([“‘（《【「"
CLOSING_PUNCTUATION = ".,;:!?)]”’。，、；：！？）》】」"


def join_chinese_lines(app: Sphinx, doctree: nodes.document) -> None:
    """Remove each soft line break between two CJK characters, which would render as a space."""
    for paragraph in doctree.findall(nodes.paragraph):
        children = paragraph.children
        for before, child, after in list(zip(children, children[1:], children[2:], strict=False)):
            adjacent_characters = before.astext()[-1:] + after.astext()[:1]
            if child == "\n" and re.match(f"[{CJK_RANGES}]{{2}}", adjacent_characters):
                children[:] = [other for other in children if other is not child]


def trim_automatic_links(app: Sphinx, doctree: nodes.document) -> None:
    """End each bare URL at its first CJK character, since linkify only stops at whitespace."""
    for link in list(doctree.findall(nodes.reference)):
        url, text = unquote(link.get("refuri", "")), link.astext()
        match = re.search(f"[{CJK_RANGES}].*", text)
        if match and match.start() and url.endswith(text):
            link["refuri"] = url.removesuffix(match[0])
            link[:] = [nodes.Text(text[: match.start()])]
            link.parent.insert(link.parent.index(link) + 1, nodes.Text(match[0]))


def attach_punctuation(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """Wrap each inline formula and its adjacent punctuation in a ``nowrap`` span.

    A typeset formula is an atomic inline, so browsers allow a line break on either side of it.
    """
    for formula in list(doctree.findall(nodes.math)):
        siblings, index = formula.parent, formula.parent.index(formula)
        prefix = suffix = ""
        if index > 0 and isinstance(before := siblings[index - 1], nodes.Text):
            remainder = before.rstrip(OPENING_PUNCTUATION)
            prefix, siblings[index - 1] = before[len(remainder) :], nodes.Text(remainder)
        if index + 1 < len(siblings) and isinstance(after := siblings[index + 1], nodes.Text):
            remainder = after.lstrip(CLOSING_PUNCTUATION)
            suffix, siblings[index + 1] = after.removesuffix(remainder), nodes.Text(remainder)
        if prefix or suffix:
            siblings[index] = nodes.inline(
                "", "", nodes.Text(prefix), formula, nodes.Text(suffix), classes=["nowrap"]
            )
