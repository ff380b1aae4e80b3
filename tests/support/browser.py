"""Fixtures that open the web page in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from support.servers import require_program

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
CONTEXT_OPTIONS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}
_MAX_TAB_PRESSES = 60


@pytest.fixture(scope="module")
def browser():
    """Yield a headless Chromium. Playwright's event loop must end before other modules' tests."""
    require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS
        )


@pytest.fixture
def device():
    """The key of `CONTEXT_OPTIONS` for `page`. Override it with `on_each_device`."""
    return "desktop"


on_each_device = pytest.mark.parametrize("device", CONTEXT_OPTIONS)


@pytest.fixture
def page(browser, device):
    """Yield a page in a new browser context, and fail if a script raises an exception."""
    with browser.new_context(**CONTEXT_OPTIONS[device]) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def tab_to(locator, key="Tab"):
    """Press `key` until the element of `locator` has the focus, or fail if it never does."""
    for _ in range(_MAX_TAB_PRESSES):
        if locator.evaluate("element => element === document.activeElement"):
            return
        locator.page.keyboard.press(key)
    pytest.fail(f"{locator} did not get the focus within {_MAX_TAB_PRESSES} presses of {key}.")


def has_horizontal_overflow(page):
    """Return whether the content of `page` is wider than its viewport."""
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
