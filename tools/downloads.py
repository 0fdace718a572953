"""Make the site's notebook downloads work outside the repository."""

import re
from pathlib import Path
from urllib.parse import urljoin

import nbformat

from .setup_cell import SETUP_TAG, create_package_archive, generate_setup_source

PAGE_LINK = re.compile(
    r"\[(?P<text>[^\[\]]+)\]\((?P<page>[\w./-]+)\.(?:ipynb|md)(?P<anchor>#[\w-]+)?\)"
)


def resolve_page_links(markdown: str, directory_url: str | None) -> str:
    """Point relative links to the book's pages at the site's `directory_url`.

    A downloaded notebook has no neighbouring files, so without a `directory_url` each such link
    is reduced to its text.
    """

    def resolve_link(link: re.Match[str]) -> str:
        if directory_url is None:
            return link["text"]
        url = urljoin(directory_url, f"{link['page']}.html{link['anchor'] or ''}")
        return f"[{link['text']}]({url})"

    return PAGE_LINK.sub(resolve_link, markdown)


def prepare_downloads(sources_directory: Path, site_url: str) -> None:
    """Write each notebook's download: the package is embedded, and no link is relative.

    `sources_directory` is the site's `_sources`, and `site_url` is empty if it is unpublished.
    """
    archive = create_package_archive()
    for path in sources_directory.glob("chapters/*/*.ipynb"):
        language = path.parent.name
        directory_url = f"{site_url.rstrip('/')}/chapters/{language}/" if site_url else None
        notebook = nbformat.read(path, as_version=4)
        code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        sources = [cell.source for cell in code_cells if SETUP_TAG not in cell.metadata.tags]
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = resolve_page_links(cell.source, directory_url)
            elif SETUP_TAG in cell.metadata.tags:
                cell.source = generate_setup_source(language, sources, archive)
        nbformat.write(notebook, path)
