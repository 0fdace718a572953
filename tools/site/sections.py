"""Extract the searchable sections of a built page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bs4 import BeautifulSoup, Tag

# Display formulas, controls and outputs that would clutter an excerpt.
IGNORED_SELECTOR = ".headerlink, .equation, div.math, .film, summary, table.dataframe, style"
BLOCK_SELECTOR = "p, li, dt, dd, td, th"


@dataclass(frozen=True)
class Section:
    """The content under one heading or API signature, without its subsections.

    `title` and `prose` keep inline formulas as TeX between ``\\(`` and ``\\)``. `emphasis` repeats
    the bold and italic parts of `prose`, which is how the book marks a term that it defines.
    `page_title` is empty for a page's introduction, whose `title` is that of the page.
    """

    url: str
    page_title: str
    title: str
    prose: str
    emphasis: str
    code: str


def extract_sections(html: str, page_url: str) -> Iterator[Section]:
    """Yield the sections and API entries of the page `html`, in reverse document order."""
    article = BeautifulSoup(html, "html.parser").select("article.bd-article")[0]
    for element in article.select(IGNORED_SELECTOR):
        element.extract()
    for element in article.select(BLOCK_SELECTOR):
        element.append(" ")
    page_title = _get_text(article.select("h1")[0])
    # In reverse order, each subsection is removed from the tree before its parent is read.
    for element in reversed(article.select("section[id], dl.py:has(> dt[id])")):
        element.extract()
        heading = element.select("h1, h2, h3, h4, h5, h6, dt")[0].extract()
        code = [_get_text(block.extract()) for block in element.select("pre")]
        if element.name == "dl":
            anchor = title = str(heading["id"])
            code.insert(0, _get_text(heading))
        else:
            anchor, title = str(element["id"]), _get_text(heading)
        emphasis = " ".join(map(_get_text, element.select("strong, em")))
        url = f"{page_url}#{anchor}"
        parent_title = "" if heading.name == "h1" else page_title
        yield Section(url, parent_title, title, _get_text(element), emphasis, " ".join(code))


def _get_text(element: Tag) -> str:
    return re.sub(r"\s+", " ", element.get_text()).strip()
