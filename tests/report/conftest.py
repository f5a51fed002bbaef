"""Pages are opened in headless Chromium, if there is one on the PATH."""

import shutil

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def open_page(browser):
    context, errors = browser.new_context(offline=True), []

    def open_(path, unfolded=True):
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.goto(path.resolve().as_uri())
        if unfolded:
            page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
        return page

    yield open_
    context.close()
    assert not errors
