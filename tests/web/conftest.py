import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.web.browser import DESKTOP, NO_BROWSER, PATIENCE_MS, Playground, find_browser, launch

expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running, which other tests must not inherit.
@pytest.fixture(scope="package")
def browser():
    path = find_browser()
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_BROWSER)
    with launch(path) as launched:
        yield launched


@pytest.fixture(scope="package")
def window(browser, client):
    """One tab stays open, which saves each test a new process and compiling Plotly in it."""
    context = browser.new_context(viewport=DESKTOP)
    Playground(context, client).open()
    return context


@pytest.fixture
def new_tab(browser, window, client):
    """Opens blank tabs. The test fails if one logs an error or reaches outside the service."""
    tabs = []
    with ExitStack() as stack:

        def new(service=client, **options):
            context = stack.enter_context(browser.new_context(**options)) if options else window
            tabs.append(Playground(context, service))
            stack.callback(tabs[-1].page.close)
            return tabs[-1]

        yield new
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def tab(new_tab):
    return new_tab()
