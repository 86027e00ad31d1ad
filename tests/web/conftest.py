import shutil
import uuid

import pytest

from tests.support.tools import missing
from tests.web.site import TOKEN_ENVIRONMENT, TOKENS, serving

ANN, EXPERT = "ann-0123456789abcdef", "expert-0123456789abcdef"


@pytest.fixture(scope="session")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("site") / "log.db"


@pytest.fixture(scope="session")
def site(log_path):
    """On loopback, without tokens."""
    with serving("run", "--log", log_path, "--partitions", 2) as running:
        yield running


@pytest.fixture(scope="session")
def guarded(site, log_path):
    """A gateway with tokens, on the same log. Its `http` sends none."""
    variables = TOKEN_ENVIRONMENT | {
        "STREAMRANK_VOTER_TOKEN": f"{TOKENS['voter']}, ann:{ANN},eve@example.org:{EXPERT}@experts"
    }
    with serving("gateway", "--log", log_path, **variables) as running:
        yield running


@pytest.fixture
def board():
    return f"board-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def browser():
    """For one module: while Playwright's loop runs, no async test can."""
    from playwright.sync_api import expect, sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        missing("no Chromium on PATH: install it, for example with `apt-get install chromium`")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Fails the test if a page throws, breaks its content policy, or loads anything from elsewhere."""
    contexts, faults = [], []

    def opened(site, path, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda r: r.url.startswith((site.url, "data:")) or faults.append(r.url))
        page.goto(site.url + path)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults
