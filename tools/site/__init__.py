"""The Sphinx extension that builds one site from the English and Chinese notebooks."""

from typing import Any

from sphinx.application import Sphinx
from sphinx.config import Config

from . import (
    api,
    assets,
    callouts,
    equations,
    languages,
    search,
    slider,
    tables,
    toggles,
    translations,
    typography,
)

BEFORE_TOCTREE_COLLECTION = 100
AFTER_THEME = 900


def configure_theme(app: Sphinx, config: Config) -> None:
    config.mathjax_path = "mathjax/tex-chtml.js"
    config.html_theme_options["article_header_end"] = ["language-switch", "article-header-buttons"]
    if not config.html_theme_options.get("repository_url"):
        config.html_theme_options["launch_buttons"] = {}


def postprocess_site(app: Sphinx, exception: Exception | None) -> None:
    if exception is None and app.builder.format == "html":
        assets.write_assets(app)
        translations.translate_label_attributes(app)
        search.write_search_indexes(app)


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", configure_theme)
    app.connect("builder-inited", toggles.register_toggle_renderer)
    app.connect("builder-inited", search.disable_sphinx_search)
    app.connect("doctree-read", languages.share_anchors, priority=BEFORE_TOCTREE_COLLECTION)
    for transform in (
        typography.trim_automatic_links,
        typography.join_chinese_lines,
        callouts.convert_callouts,
        equations.label_equations,
        tables.classify_table_cells,
        api.complete_examples,
        api.add_signature_anchors,
        slider.insert_sliders,
    ):
        app.connect("doctree-read", transform)
    app.connect("doctree-resolved", equations.link_equation_references)
    app.connect("doctree-resolved", typography.attach_punctuation)
    app.connect("html-collect-pages", search.collect_search_pages)
    for update_context in (
        languages.add_language_context,
        translations.add_translation_context,
        assets.remove_unused_scripts,
    ):
        app.connect("html-page-context", update_context, priority=AFTER_THEME)
    app.connect("build-finished", postprocess_site)
    return {"parallel_read_safe": False}  # `share_anchors` reads English pages first
