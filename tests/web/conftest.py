import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.web.browser import NO_BROWSER, PATIENCE_MS, Playground, find_chromium, launch

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which other modules must not inherit.
def browser():
    path = find_chromium()
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_BROWSER)
    with launch(path) as launched:
        yield launched


@pytest.fixture
def new_tab(browser, client):
    """Opens blank tabs that share nothing. The test fails if one logs an error or reaches outside the service."""
    tabs = []
    with ExitStack() as stack:

        def new(service=client, **options):
            context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | options)
            stack.callback(context.close)
            tabs.append(Playground(context, service))
            return tabs[-1]

        yield new
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
def tab(new_tab):
    return new_tab()
