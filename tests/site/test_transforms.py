"""The extension's source transforms, on inputs that the book does not contain."""

import pytest
from docutils import nodes

from tools.site.api import complete_example
from tools.site.typography import trim_automatic_links

IMPORT = ">>> import pinn_utils as pu\n"


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (">>> Box(t=1)\nBox(t=1)", IMPORT + ">>> pu.Box(t=1)\nBox(t=1)"),
        (">>> pu.Box(t=1)", IMPORT + ">>> pu.Box(t=1)"),
        (IMPORT + ">>> pu.Box(t=1)", IMPORT + ">>> pu.Box(t=1)"),
        (
            ">>> solve(\n...     'β Box', Box)",
            IMPORT + ">>> pu.solve(\n...     'β Box', pu.Box)",
        ),
        (">>> solve = abs\n>>> solve(1)\n1", ">>> solve = abs\n>>> solve(1)\n1"),
        (">>> np.e", ">>> import numpy as np\n>>> np.e"),
    ],
)
def test_complete_example_adds_prefix_and_imports(example, expected):
    assert complete_example(example, {"Box", "solve"}) == expected


@pytest.mark.parametrize(
    ("text", "url", "expected_url"),
    [
        ("example.org/1）。下文", "http://example.org/1%EF%BC%89。下文", "http://example.org/1"),
        ("一篇文章", "http://example.org/一篇文章", "http://example.org/一篇文章"),
    ],
)
def test_only_automatic_links_end_at_cjk_text(text, url, expected_url):
    link = nodes.reference("", text, refuri=url)
    paragraph = nodes.paragraph("", "", link)
    trim_automatic_links(None, paragraph)
    assert link["refuri"] == expected_url
    assert paragraph.astext() == text
