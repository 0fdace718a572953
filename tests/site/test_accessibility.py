"""Accessibility rules, checked by axe."""

import pytest

from .pages import LANGUAGES, PAGES

pytestmark = pytest.mark.site
SEARCH_PAGES = [f"chapters/{language}/search.html?q=Adam" for language in LANGUAGES]


@pytest.mark.parametrize("name", [*PAGES, *SEARCH_PAGES])
def test_article_has_no_serious_violations(get_report, name):
    assert not [
        (violation["id"], node["html"], node["failureSummary"])
        for violation in get_report(name)["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:1]
    ]
