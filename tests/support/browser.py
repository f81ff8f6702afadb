"""Real Chromium for tests. Import both `browser` and `page` into a test module or its conftest."""

import os
import shutil
from contextlib import contextmanager

import pytest

# Without these, Chromium tries to reach its maker's servers at every start.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launched(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield chromium
        chromium.close()


# Playwright keeps an event loop running while it lives, which would break `asyncio.run` in the
# tests of other modules. So it lives for one module.
@pytest.fixture(scope="module")
def browser():
    if not (path := find_chromium()):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("There is no Chromium on PATH.")
    with launched(path) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A fresh tab. An uncaught script error fails the test."""
    context = browser.new_context(viewport={"width": 1200, "height": 900})
    tab, errors = context.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    context.close()
    assert not errors
