import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="package")
def chromium(chromium_path):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def page(chromium):
    """No test may see a console message, a dialog or a request that leaves the disk."""
    page, trouble = chromium.new_page(), []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda happened: trouble.append(happened))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))
    yield page
    page.close()
    assert trouble == []
