import contextlib
import functools
import http.server
import os
import shutil
import threading

import pytest
from playwright.sync_api import sync_playwright

from .inspection import collect_report
from .pages import DEVICES, LANGUAGES

BROWSER_NAMES = ["google-chrome", "chromium", "chromium-browser"]
BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TIMEOUT_MS = 20_000


class SilentRequestHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture(scope="package")
def base_url(site):
    """The site's URL, which has a sub-path as it does on GitHub Pages."""
    handler = functools.partial(SilentRequestHandler, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        server.shutdown()


@pytest.fixture(scope="package")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if not executable:
        abort = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        abort("THE SITE WAS NOT TESTED IN A BROWSER: there is no chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=BROWSER_FLAGS)


@pytest.fixture(scope="package")
def create_page(browser, base_url):
    """A context manager for a page that fails on a script error, a missing file or another host."""
    # Pages share a context per device, so that scripts are cached instead of compiled again.
    contexts = {device: browser.new_context(**options) for device, options in DEVICES.items()}

    @contextlib.contextmanager
    def create_page(device):
        page, errors = contexts[device].new_page(), []

        def check_request(request):
            if request.url.startswith("http") and not request.url.startswith(base_url):
                errors.append(f"outside the site: {request.url}")

        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("response", lambda r: r.status >= 400 and errors.append(f"{r.status} {r.url}"))
        page.on("request", check_request)
        with contextlib.closing(page):
            yield page
        assert not errors

    return create_page


@pytest.fixture(scope="package")
def get_report(create_page, base_url, site):
    """A function that returns `collect_report` for a page name, loading each page only once."""

    @functools.cache
    def get_report(name):
        with create_page("phone") as page:
            return collect_report(page, base_url + name, site.parent)

    return get_report


@pytest.fixture
def page(create_page):
    with create_page("phone") as page:
        yield page


@pytest.fixture
def desktop_page(create_page):
    with create_page("desktop") as page:
        yield page
