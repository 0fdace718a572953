"""Pair chapters/en/X with its translation chapters/zh/X: anchors, links and navigation."""

import re
from typing import Any

from docutils import nodes
from pydata_sphinx_theme.toctree import add_toctree_functions
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

LANGUAGE_TAGS = {"en": "en", "zh": "zh-CN"}
LANGUAGE_NAMES = {"en": "English", "zh": "中文"}
BOOK_TITLES = {"en": "PINNs in JAX", "zh": "JAX 物理信息神经网络"}


def get_language(docname: str | None) -> str | None:
    """Return "en" or "zh", or None for a page outside the language directories."""
    match = re.match(r"chapters/(en|zh)/", docname or "")
    return match[1] if match else None


def share_anchors(app: Sphinx, doctree: nodes.document) -> None:
    """Give each Chinese section the id of the English section, instead of ``id2``."""
    docname, sections = app.env.docname, list(doctree.findall(nodes.section))
    anchors_by_docname = vars(app.env).setdefault("english_anchors", {})
    if get_language(docname) == "en":
        anchors_by_docname[docname] = [section["ids"][0] for section in sections]
    elif get_language(docname) == "zh":
        anchors = anchors_by_docname.get(docname.replace("/zh/", "/en/", 1), [])
        if len(anchors) != len(sections):
            raise ExtensionError(
                f"{docname} has {len(sections)} sections, but the English page has {len(anchors)}."
            )
        for section, anchor in zip(sections, anchors, strict=True):
            section["ids"] = [anchor]
    # MyST resolves a link such as [text](05_results.ipynb#the-error) from this metadata.
    app.env.metadata[docname]["myst_slugs"] = {
        section["ids"][0]: (0, section["ids"][0], section[0].astext()) for section in sections
    }


def add_language_context(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    """Add the language switch, and restrict all other navigation to the language of `docname`."""
    language = context["book_language"] = get_language(docname)
    if not language:
        return
    other_language = "zh" if language == "en" else "en"
    translation = docname.replace(f"/{language}/", f"/{other_language}/", 1)
    if docname in app.env.found_docs and translation not in app.env.found_docs:
        raise ExtensionError(f"{docname} has no translation {translation}.")
    get_url, index_docname = context["pathto"], f"chapters/{language}/index"

    def get_localized_url(target: str, *args: Any, **options: Any) -> str:
        target = f"chapters/{language}/search" if target == "search" else target
        return get_url(target, *args, **options)

    context.update(
        language=LANGUAGE_TAGS[language],
        docstitle=BOOK_TITLES[language],
        pathto=get_localized_url,
        theme_logo_link=get_url(index_docname),
        translation_url=get_url(translation),
        translation_label=LANGUAGE_NAMES[other_language],
        translation_language=LANGUAGE_TAGS[other_language],
    )
    adjacent_docnames = vars(app.builder)["relations"].get(docname, [None] * 3)[1:]
    for key, adjacent_docname in zip(("prev", "next"), adjacent_docnames, strict=True):
        if get_language(adjacent_docname) != language:
            context[key] = None
    if docname not in app.env.found_docs:
        # A generated page is not in the toctree, so it uses the sidebar of the index page.
        index_context = dict(context)
        add_toctree_functions(app, index_docname, template, index_context, None)
        context["generate_toctree_html"] = index_context["generate_toctree_html"]
