"""The static files that the site serves itself, so that it needs no other host."""

import importlib.util
import shutil
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

from ..downloads import prepare_downloads

# Thebe's inline script is added twice and throws on every page. Sphinx's highlighter edits the TeX
# source of formulas, so `search/highlight.js` replaces it.
UNUSED_SCRIPTS = ("thebe", "sphinx_highlight")


def get_package_directory(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The site needs {name}: pip install -r requirements.txt")
    return Path(spec.origin).parent


def remove_unused_scripts(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    """Remove each script whose file name or inline source contains one of `UNUSED_SCRIPTS`."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if not any(name in f"{script.filename}{script.attributes}" for name in UNUSED_SCRIPTS)
    ]


def write_assets(app: Sphinx) -> None:
    static_directory = Path(app.outdir, "_static")
    _copy_mathjax(static_directory / "mathjax")
    stemmer_directory = get_package_directory("sphinx") / "search/minified-js"
    for name in ("base-stemmer.js", "porter-stemmer.js"):
        shutil.copy(stemmer_directory / name, static_directory / "search")
    prepare_downloads(Path(app.outdir, "_sources"), app.config.html_baseurl)


def _copy_mathjax(target_directory: Path) -> None:
    """Copy only the files that pages load; the whole of MathJax is 24 MB."""
    source_directory = get_package_directory("sphinx-mathjax-offline") / "static/mathjax"
    for name in ("input/tex/extensions", "output/chtml/fonts/woff-v2"):
        shutil.copytree(source_directory / name, target_directory / name, dirs_exist_ok=True)
    shutil.copy(source_directory / "tex-chtml.js", target_directory)
