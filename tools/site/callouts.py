"""Convert labelled block quotes, which Jupyter and Colab can render, to admonitions."""

from docutils import nodes
from sphinx.application import Sphinx

ADMONITION_CLASSES = {"Note": "note", "注意": "note", "Exercise": "tip", "练习": "tip"}


def convert_callouts(app: Sphinx, doctree: nodes.document) -> None:
    """Replace ``> **Note**: text`` and ``> **Exercise 1.1**: text`` with admonitions."""
    for quote in list(doctree.findall(nodes.block_quote)):
        paragraph = quote[0]
        label = next((node for node in paragraph.children if node.astext()), None)
        if not isinstance(label, nodes.strong):
            continue
        if css_class := ADMONITION_CLASSES.get(label.astext().split()[0]):
            paragraph.remove(label)
            text = next(node for node in paragraph.findall(nodes.Text) if node.astext())
            text.parent.replace(text, nodes.Text(text.astext().lstrip(":： ")))
            title = nodes.title("", label.astext())
            quote.replace_self(nodes.admonition("", title, *quote.children, classes=[css_class]))
