import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need
from tests.ui.drivers import QUIET_CHROMIUM, find_chromium
from tests.ui.pseudo_terminal import PseudoTerminal
from tests.ui.stand_in_editor import StandInEditor

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        if firefox := os.environ.get("TINYHARNESS_TEST_FIREFOX"):
            launched = playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        else:
            path = find_chromium(playwright)
            need(os.path.exists(path), "Chromium")
            launched = playwright.chromium.launch(executable_path=path, args=QUIET_CHROMIUM)
        with launched:
            yield launched


def _is_complaint(message):
    """A request that fails is none, since tests stop the service under an open page."""
    is_failed_request = message.text.startswith(("Failed to load resource", "WebSocket connection to"))
    return message.type in ("error", "warning") and not is_failed_request


@pytest.fixture
def page(browser, make_desk):
    """Any script error or broken security policy fails the test. The page closes before any desk does."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: _is_complaint(message) and errors.append(message.text))
        yield page
    assert errors == []


@pytest.fixture
def terminal(desk, request):
    def run(*arguments, **options):
        desk.start()
        opened = PseudoTerminal(desk, *arguments, **options)
        request.addfinalizer(opened.close)
        return opened

    return run


@pytest.fixture
def editor(desk, request):
    def run():
        opened = StandInEditor(desk)
        request.addfinalizer(opened.close)
        return opened

    return run
